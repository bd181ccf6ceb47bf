// Asynchronous devices, local or remote.
//
// An operation returns an event at once, and reports every error through it. Operations may run in
// any order, except that each waits for its wait list and for the creation of the buffers that it
// uses. So a read that must see a write names the write's event. If something that an operation
// waits for has failed, it does not run and fails with that error; Free alone still runs.
//
// Device and Buffer are shared handles, safe to use from any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "ferry/attribute.h"
#include "ferry/bytes.h"
#include "ferry/device_id.h"
#include "ferry/event.h"

namespace ferry {

class Backend;
class Device;
class DeviceMemory;
class Scheduler;
struct BufferRange;
struct BufferState;

// Device memory. It is released by Device::Free, or else when the last handle and the last
// operation that use it are gone.
class Buffer {
 public:
  Buffer() = default;

  explicit operator bool() const { return state_ != nullptr; }
  bool operator==(const Buffer&) const = default;

  uint64_t size() const;
  // Completes when the memory exists, which says nothing of what it holds.
  Event created() const;
  // Not for an empty handle.
  Device device() const;
  BufferRange Slice(uint64_t offset, uint64_t bytes) const;

  // Null before it is created and after it is freed.
  std::shared_ptr<DeviceMemory> memory() const;
  // Where this process can address it; null if it cannot.
  std::byte* host() const;

 private:
  friend class Scheduler;
  std::shared_ptr<BufferState> state_;
};

// Part of a buffer. Its bounds are checked by the operation that uses it.
struct BufferRange {
  BufferRange() = default;
  BufferRange(const Buffer& whole) : buffer(whole), bytes(whole.size()) {}
  BufferRange(Buffer buffer, uint64_t offset, uint64_t bytes)
      : buffer(std::move(buffer)), offset(offset), bytes(bytes) {}

  Buffer buffer;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

class Device {
 public:
  // See ferry/backend.h.
  Device(const Os& os, DeviceId id, std::string name, std::unique_ptr<Backend> backend);
  explicit Device(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}

  bool operator==(const Device&) const = default;
  const Os& os() const;
  DeviceId id() const;
  // "cpu:0", or "tcp://host:9090#cuda:0"
  const std::string& name() const;

  // Aligned to at least 64 bytes.
  Buffer Allocate(uint64_t bytes, WaitList after = {}) const;
  // Later operations on the buffer fail. Earlier ones finish first.
  Event Free(const Buffer& buffer, WaitList after = {}) const;
  // Both sides have the same size. Host memory stays as it is until the event is ready.
  Event Upload(Bytes from, const BufferRange& to, WaitList after = {}) const;
  Event Download(const BufferRange& from, MutableBytes to, WaitList after = {}) const;
  // Within this device. The ranges may not overlap.
  Event Copy(const BufferRange& from, const BufferRange& to, WaitList after = {}) const;

  // Waits until everything issued so far has ended, in success or not.
  Status Sync(Duration timeout = kDefaultTimeout) const;

  // A buffer over memory that the caller has. `owner` is dropped when the buffer is released.
  Result<Buffer> Wrap(MutableBytes memory, std::shared_ptr<void> owner = nullptr) const;

  // Nothing if the attribute does not apply to this device.
  template <class T>
  Result<std::optional<T>> Get(Attribute<T> attribute, Duration timeout = kDefaultTimeout) const;
  Result<AttributeValue> Query(int32_t kind, Duration timeout = kDefaultTimeout) const;

  const std::shared_ptr<Scheduler>& scheduler() const { return scheduler_; }

 private:
  std::shared_ptr<Scheduler> scheduler_;
};

// The host's memory as a device. Its buffers start as zeros, and an operation runs on the thread
// that makes it ready. It refuses to hold more than `capacity_bytes`, by default the machine's RAM.
Device CpuDevice(const Os& os, std::optional<uint64_t> capacity_bytes = std::nullopt);

}  // namespace ferry
