// What a kind of device implements.
//
// Validation, waiting, failure propagation and lifetimes are done above this interface. A backend
// is handed only operations that are in range, not empty, and free to start, from any thread.
#pragma once

#include <memory>
#include <optional>

#include "ferry/device.h"

namespace ferry {

class Operation;

// One allocation. Destroying it releases the memory, without blocking.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  // Where this process can address it; null if it cannot.
  virtual std::byte* host() const { return nullptr; }
  // Whether other memory of the device could be the same bytes under another name.
  virtual bool may_alias() const { return false; }
};

// An operation that a backend has been asked to run.
class Task {
 public:
  explicit Task(std::shared_ptr<Operation> operation) : operation_(std::move(operation)) {}

  // Ends an operation that was left pending. It runs callbacks, so hold no lock.
  void Finish(Status status) const;
  // Gives an allocation its memory, before it ends.
  void Provide(std::shared_ptr<DeviceMemory> memory) const;

  bool finished() const;
  // Whether the caller has given up on it.
  bool cancelled() const;
  // A number for the backend's own use; zero at first.
  uint64_t tag() const;
  void set_tag(uint64_t tag) const;

 private:
  std::shared_ptr<Operation> operation_;
};

class Backend {
 public:
  // The outcome, or kPending if Task::Finish will be called.
  using Outcome = std::optional<Status>;
  static constexpr std::nullopt_t kPending = std::nullopt;

  // The memory stays alive until the operation has ended.
  struct Place {
    DeviceMemory* memory;
    uint64_t offset;
  };

  virtual ~Backend() = default;

  // `bytes` may be zero.
  virtual Outcome Allocate(uint64_t bytes, const Task& task) = 0;
  // For a backend whose releases can fail or take time. The memory is destroyed afterwards.
  virtual Outcome Free(DeviceMemory& /*memory*/, const Task& /*task*/) { return Status(); }
  virtual Outcome Upload(Bytes from, Place to, const Task& task) = 0;
  virtual Outcome Download(Place from, MutableBytes to, const Task& task) = 0;
  virtual Outcome Copy(Place from, Place to, uint64_t bytes, const Task& task) = 0;
  // Waits for work that reached the device by other ways, such as a called function's.
  virtual Outcome Sync(const Task& /*task*/) { return Status(); }

  virtual Result<AttributeValue> Query(int32_t kind, Duration timeout) = 0;
  // For a device that can work on the caller's memory.
  virtual Result<std::shared_ptr<DeviceMemory>> Wrap(MutableBytes memory,
                                                     std::shared_ptr<void>&& owner);

  // A thread is about to sleep until `task` ends, and may do the backend's work instead. The task
  // may not have been handed over yet.
  virtual void Drive(const Task& /*task*/, Deadline /*deadline*/) {}
  // Someone acts on a completion without waiting for it, so nothing should be put off.
  virtual void Expedite() {}
  // Ends a pending task soon, if that is possible. Called again until it has ended.
  virtual void Interrupt(const Task& /*task*/) {}
};

// A buffer over memory that the backend of `device` came by in another way than Allocate.
Buffer AdoptMemory(const Device& device, std::shared_ptr<DeviceMemory> memory, uint64_t bytes);

}  // namespace ferry
