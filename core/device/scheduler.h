// The half of a device that all backends share: validation, ordering and lifetimes.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "device/event_state.h"
#include "ferry/backend.h"

namespace ferry {

struct BufferState {
  std::shared_ptr<Scheduler> scheduler;  // declared first, so that it outlives the memory
  uint64_t bytes = 0;
  Event created;

  // Guarded by the scheduler's mutex.
  std::shared_ptr<DeviceMemory> memory;
  uint32_t users = 0;  // operations that have not ended, other than the release
  bool freed = false;
  std::shared_ptr<EventState> release;  // a Free that waits for those users
};

class Operation final : public EventState, public std::enable_shared_from_this<Operation> {
 public:
  enum class Kind : uint8_t { kAllocate, kFree, kUpload, kDownload, kCopy, kSync };

  Operation(std::shared_ptr<Scheduler> scheduler, Kind kind, uint64_t bytes);

  void Expedite() override;
  void Cancel() override;
  std::string Describe() const override;
  std::shared_ptr<EventState> Blocker() override;

 private:
  friend class Scheduler;
  friend class Task;

  struct Use {
    std::shared_ptr<BufferState> buffer;
    uint64_t offset = 0;

    Backend::Place place() const { return {buffer->memory.get(), offset}; }
  };

  void WaitFor(const Event& event);
  Status TakeDependencyStatus();
  Backend::Outcome Run();
  void Drive(Deadline deadline) override;
  std::optional<Status> Start() override;
  void Retire(Startable& startable) override;

  const std::shared_ptr<Scheduler> scheduler_;
  const Kind kind_;
  const uint64_t bytes_;
  Use source_;
  Use target_;  // also the subject of an allocation or a release
  const std::byte* host_source_ = nullptr;
  std::byte* host_target_ = nullptr;

  // Those that had not succeeded when it was issued, in order. Guarded by mutex().
  std::vector<std::shared_ptr<EventState>> dependencies_;
  std::atomic<bool> claimed_ = false;  // by whoever starts or cancels it
  std::atomic<bool> cancelled_ = false;
  std::atomic<uint64_t> tag_ = 0;

  // Its place among the scheduler's unfinished operations. Guarded by the scheduler's mutex.
  std::shared_ptr<Operation> admitted_;  // itself, while it is on that list
  Operation* older_ = nullptr;
  Operation* newer_ = nullptr;
};

class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  Scheduler(const Os& os, DeviceId id, std::string name, std::unique_ptr<Backend> backend)
      : os_(os), id_(id), name_(std::move(name)), backend_(std::move(backend)) {}

  const Os& os() const { return os_; }
  DeviceId id() const { return id_; }
  const std::string& name() const { return name_; }
  Backend& backend() const { return *backend_; }

  Buffer Allocate(uint64_t bytes, WaitList after);
  Buffer Adopt(std::shared_ptr<DeviceMemory> memory, uint64_t bytes);
  Event Free(const Buffer& buffer, WaitList after);
  Event Upload(Bytes from, const BufferRange& to, WaitList after);
  Event Download(const BufferRange& from, MutableBytes to, WaitList after);
  Event Copy(const BufferRange& from, const BufferRange& to, WaitList after);
  Event Sync();

  std::shared_ptr<DeviceMemory> MemoryOf(const BufferState& buffer);
  void Provide(BufferState& buffer, std::shared_ptr<DeviceMemory> memory);

 private:
  friend class Operation;

  std::shared_ptr<Operation> Make(Operation::Kind kind, uint64_t bytes);
  // Checks that `range` is a part of one of this device's buffers, `bytes` long.
  Status Bind(const BufferRange& range, uint64_t bytes, Operation::Use& use) const;
  Event Issue(std::shared_ptr<Operation> operation, Status validation, WaitList after);
  Status Admit(const std::shared_ptr<Operation>& operation);
  void Retire(Operation& operation, EventState::Startable& startable);

  const Os& os_;
  const DeviceId id_;
  const std::string name_;
  const std::unique_ptr<Backend> backend_;
  Mutex mutex_{os_};
  Operation* newest_ = nullptr;
};

}  // namespace ferry
