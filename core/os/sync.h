// Locks and sleeps, built on the futex of an Os so that whoever supplies it sees every wait.
#pragma once

#include <atomic>
#include <climits>
#include <cstdint>

#include "ferry/os.h"

namespace ferry {

class Mutex {
 public:
  explicit Mutex(const Os& os) : threads_(os.threads) {}

  void Acquire() {
    threads_->Checkpoint();
    uint32_t expected = kFree;
    if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) Contend();
  }

  void Release() {
    os::Threads* threads = threads_;  // the next holder may destroy this mutex
    if (state_.exchange(kFree, std::memory_order_release) == kContended) threads->Wake(state_, 1);
  }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kContended = 2;

  void Contend();

  os::Threads* threads_;
  std::atomic<uint32_t> state_ = kFree;
};

// Holds a mutex for a scope.
class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { mutex_.Acquire(); }
  ~Lock() { mutex_.Release(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex& mutex_;
};

// Lets go of a held mutex for a scope.
class Unlock {
 public:
  explicit Unlock(Mutex& mutex) : mutex_(mutex) { mutex_.Release(); }
  ~Unlock() { mutex_.Acquire(); }
  Unlock(const Unlock&) = delete;
  Unlock& operator=(const Unlock&) = delete;

 private:
  Mutex& mutex_;
};

// Both calls are made with the mutex held.
class Condition {
 public:
  Condition(const Os& os, Mutex& mutex) : os_(os), mutex_(mutex) {}

  // False, at once, if the deadline has passed. Otherwise sleeps, and may wake for no reason.
  bool Wait(Deadline deadline);

  void NotifyAll() {
    if (sleepers_ == 0) return;
    generation_.fetch_add(1, std::memory_order_relaxed);
    os_.threads->Wake(generation_, INT_MAX);
  }

 private:
  const Os& os_;
  Mutex& mutex_;
  std::atomic<uint32_t> generation_ = 0;
  uint32_t sleepers_ = 0;
};

void SleepUntil(const Os& os, Deadline deadline);

}  // namespace ferry
