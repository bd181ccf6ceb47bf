#include "ferry/device.h"

#include "base/text.h"
#include "device/scheduler.h"

namespace ferry {
namespace {

// Each gives an answer its type, and says whether it has that type.
template <class T>
bool Convert(const AttributeValue& value, T& typed) {
  if (const T* held = std::get_if<T>(&value)) typed = *held;
  return std::holds_alternative<T>(value);
}

bool Convert(const AttributeValue& value, bool& typed) {
  int64_t number = 0;
  const bool is_number = Convert(value, number);
  typed = number != 0;
  return is_number;
}

// "[1024, 1024, 64]"
bool Convert(const AttributeValue& value, Extent3& typed) {
  std::string text;
  if (!Convert(value, text) || !text.starts_with('[') || !text.ends_with(']')) return false;
  std::optional<std::string_view> rest = std::string_view(text).substr(1, text.size() - 2);
  for (int64_t& extent : typed) {
    const auto [item, after] = SplitAt(rest.value_or(""), ',');
    const auto number = ParseNumber<int64_t>(Trim(item));
    if (!number) return false;
    extent = *number;
    rest = after;
  }
  return !rest;
}

}  // namespace

uint64_t Buffer::size() const { return state_ ? state_->bytes : 0; }
Event Buffer::created() const { return state_ ? state_->created : Event(); }
Device Buffer::device() const { return Device(state_->scheduler); }
BufferRange Buffer::Slice(uint64_t offset, uint64_t bytes) const { return {*this, offset, bytes}; }

std::shared_ptr<DeviceMemory> Buffer::memory() const {
  return state_ ? state_->scheduler->MemoryOf(*state_) : nullptr;
}

std::byte* Buffer::host() const {
  const std::shared_ptr<DeviceMemory> held = memory();
  return held ? held->host() : nullptr;
}

Device::Device(const Os& os, DeviceId id, std::string name, std::unique_ptr<Backend> backend)
    : scheduler_(std::make_shared<Scheduler>(os, id, std::move(name), std::move(backend))) {}

const Os& Device::os() const { return scheduler_->os(); }
DeviceId Device::id() const { return scheduler_->id(); }
const std::string& Device::name() const { return scheduler_->name(); }

Buffer Device::Allocate(uint64_t bytes, WaitList after) const {
  return scheduler_->Allocate(bytes, after);
}

Event Device::Free(const Buffer& buffer, WaitList after) const {
  return scheduler_->Free(buffer, after);
}

Event Device::Upload(Bytes from, const BufferRange& to, WaitList after) const {
  return scheduler_->Upload(from, to, after);
}

Event Device::Download(const BufferRange& from, MutableBytes to, WaitList after) const {
  return scheduler_->Download(from, to, after);
}

Event Device::Copy(const BufferRange& from, const BufferRange& to, WaitList after) const {
  return scheduler_->Copy(from, to, after);
}

Status Device::Sync(Duration timeout) const { return scheduler_->Sync().Wait(timeout); }

Result<Buffer> Device::Wrap(MutableBytes memory, std::shared_ptr<void> owner) const {
  auto wrapped = scheduler_->backend().Wrap(memory, std::move(owner));
  if (!wrapped) return Explain(wrapped.error(), "wrapping memory on {}", name());
  return scheduler_->Adopt(std::move(*wrapped), memory.size());
}

Result<AttributeValue> Device::Query(int32_t kind, Duration timeout) const {
  return scheduler_->backend().Query(kind, timeout);
}

template <class T>
Result<std::optional<T>> Device::Get(Attribute<T> attribute, Duration timeout) const {
  const AttributeValue value = FERRY_TRY(Query(attribute.kind, timeout));
  if (std::holds_alternative<std::monostate>(value)) return std::nullopt;
  T typed{};
  if (Convert(value, typed)) return typed;
  return Fail(Code::kDataLoss, "{} answered attribute {} with the wrong type", name(),
              attribute.kind);
}

template Result<std::optional<bool>> Device::Get(Attribute<bool>, Duration) const;
template Result<std::optional<int64_t>> Device::Get(Attribute<int64_t>, Duration) const;
template Result<std::optional<std::string>> Device::Get(Attribute<std::string>, Duration) const;
template Result<std::optional<Extent3>> Device::Get(Attribute<Extent3>, Duration) const;

Result<std::shared_ptr<DeviceMemory>> Backend::Wrap(MutableBytes /*memory*/,
                                                    std::shared_ptr<void>&& /*owner*/) {
  return Fail(Code::kUnimplemented, "this device cannot use the caller's memory");
}

Buffer AdoptMemory(const Device& device, std::shared_ptr<DeviceMemory> memory, uint64_t bytes) {
  return device.scheduler()->Adopt(std::move(memory), bytes);
}

}  // namespace ferry
