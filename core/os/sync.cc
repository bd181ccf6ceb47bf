#include "os/sync.h"

namespace ferry {

void Mutex::Contend() {
  // Most holders are gone within a microsecond, which is less than a sleep costs.
  for (int turn = 0; turn < 40; ++turn) {
    threads_->Pause();
    uint32_t expected = kFree;
    if (state_.load(std::memory_order_relaxed) == kFree &&
        state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) {
      return;
    }
  }
  while (state_.exchange(kContended, std::memory_order_acquire) != kFree) {
    threads_->Sleep(state_, kContended, kNever);
  }
}

bool Condition::Wait(Deadline deadline) {
  if (os_.clock->HasPassed(deadline)) return false;
  const uint32_t seen = generation_.load(std::memory_order_relaxed);
  ++sleepers_;
  {
    const Unlock unlock(mutex_);
    os_.threads->Sleep(generation_, seen, deadline);
  }
  --sleepers_;
  return true;
}

void SleepUntil(const Os& os, Deadline deadline) {
  const std::atomic<uint32_t> never_woken = 0;
  while (!os.clock->HasPassed(deadline)) os.threads->Sleep(never_woken, 0, deadline);
}

}  // namespace ferry
