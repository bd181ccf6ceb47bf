#include "device/scheduler.h"

namespace ferry {

using Kind = Operation::Kind;

std::shared_ptr<Operation> Scheduler::Make(Kind kind, uint64_t bytes) {
  return std::make_shared<Operation>(shared_from_this(), kind, bytes);
}

Buffer Scheduler::Adopt(std::shared_ptr<DeviceMemory> memory, uint64_t bytes) {
  Buffer buffer;
  buffer.state_ = std::make_shared<BufferState>();
  buffer.state_->scheduler = shared_from_this();
  buffer.state_->bytes = bytes;
  buffer.state_->memory = std::move(memory);
  return buffer;
}

Buffer Scheduler::Allocate(uint64_t bytes, WaitList after) {
  Buffer buffer = Adopt(nullptr, bytes);
  auto operation = Make(Kind::kAllocate, bytes);
  operation->target_.buffer = buffer.state_;
  buffer.state_->created = Issue(std::move(operation), {}, after);
  return buffer;
}

Event Scheduler::Free(const Buffer& buffer, WaitList after) {
  auto operation = Make(Kind::kFree, buffer.size());
  Status valid = Bind(buffer, buffer.size(), operation->target_);
  return Issue(std::move(operation), std::move(valid), after);
}

Event Scheduler::Upload(Bytes from, const BufferRange& to, WaitList after) {
  auto operation = Make(Kind::kUpload, from.size());
  operation->host_source_ = from.data();
  Status valid = Bind(to, from.size(), operation->target_);
  return Issue(std::move(operation), std::move(valid), after);
}

Event Scheduler::Download(const BufferRange& from, MutableBytes to, WaitList after) {
  auto operation = Make(Kind::kDownload, to.size());
  operation->host_target_ = to.data();
  Status valid = Bind(from, to.size(), operation->source_);
  return Issue(std::move(operation), std::move(valid), after);
}

Event Scheduler::Copy(const BufferRange& from, const BufferRange& to, WaitList after) {
  auto operation = Make(Kind::kCopy, from.bytes);
  Status valid = Bind(from, from.bytes, operation->source_);
  if (valid) valid = Bind(to, from.bytes, operation->target_);
  if (valid && from.buffer == to.buffer && from.offset < to.offset + to.bytes &&
      to.offset < from.offset + from.bytes) {
    valid = Fail(Code::kInvalidArgument, "the two ranges overlap");
  }
  return Issue(std::move(operation), std::move(valid), after);
}

Event Scheduler::Sync() {
  std::vector<Event> unfinished;
  {
    const Lock lock(mutex_);
    for (Operation* operation = newest_; operation != nullptr; operation = operation->older_) {
      unfinished.emplace_back(operation->admitted_);
    }
  }
  return Issue(Make(Kind::kSync, 0), {}, unfinished);
}

std::shared_ptr<DeviceMemory> Scheduler::MemoryOf(const BufferState& buffer) {
  const Lock lock(mutex_);
  return buffer.freed ? nullptr : buffer.memory;
}

void Scheduler::Provide(BufferState& buffer, std::shared_ptr<DeviceMemory> memory) {
  const Lock lock(mutex_);
  buffer.memory = std::move(memory);
}

Status Scheduler::Bind(const BufferRange& range, uint64_t bytes, Operation::Use& use) const {
  const std::shared_ptr<BufferState>& buffer = range.buffer.state_;
  if (!buffer) return Fail(Code::kInvalidArgument, "the buffer is null");
  if (buffer->scheduler.get() != this) {
    return Fail(Code::kInvalidArgument, "the buffer belongs to another device, {}",
                buffer->scheduler->name());
  }
  if (range.offset > buffer->bytes || range.bytes > buffer->bytes - range.offset) {
    return Fail(Code::kOutOfRange, "{} bytes at offset {} do not fit in a buffer of {}",
                range.bytes, range.offset, buffer->bytes);
  }
  if (range.bytes != bytes) {
    return Fail(Code::kInvalidArgument, "one side has {} bytes and the other {}", bytes,
                range.bytes);
  }
  use = {buffer, range.offset};
  return {};
}

Event Scheduler::Issue(std::shared_ptr<Operation> operation, Status validation, WaitList after) {
  if (validation) validation = Admit(operation);
  if (!validation) {
    operation->Complete(Explain(validation.error(), "{}", operation->Describe()));
    return Event(std::move(operation));
  }
  for (const Event& event : after) operation->WaitFor(event);
  for (const auto* use : {&operation->source_, &operation->target_}) {
    if (use->buffer) operation->WaitFor(use->buffer->created);
  }
  if (operation->DropHold()) {
    if (auto outcome = operation->Start()) operation->Complete(std::move(*outcome));
  }
  return Event(std::move(operation));
}

Status Scheduler::Admit(const std::shared_ptr<Operation>& operation) {
  const std::array buffers = {operation->source_.buffer.get(), operation->target_.buffer.get()};
  const Lock lock(mutex_);
  for (const BufferState* buffer : buffers) {
    if (buffer != nullptr && buffer->freed) {
      return Fail(Code::kFailedPrecondition, "the buffer has been freed");
    }
  }
  for (BufferState* buffer : buffers) {
    if (buffer == nullptr) continue;
    if (operation->kind_ != Kind::kFree) {
      ++buffer->users;
      continue;
    }
    buffer->freed = true;
    if (buffer->users > 0) {
      operation->AddHold();
      buffer->release = operation;
    }
  }
  operation->admitted_ = operation;
  operation->older_ = std::exchange(newest_, operation.get());
  if (operation->older_ != nullptr) operation->older_->newer_ = operation.get();
  return {};
}

void Scheduler::Retire(Operation& operation, EventState::Startable& startable) {
  // Dropped after the lock, since that may release memory.
  const std::array buffers = {std::move(operation.source_.buffer),
                              std::move(operation.target_.buffer)};
  const Lock lock(mutex_);
  if (!std::exchange(operation.admitted_, nullptr)) return;
  (operation.newer_ != nullptr ? operation.newer_->older_ : newest_) = operation.older_;
  if (operation.older_ != nullptr) operation.older_->newer_ = operation.newer_;
  if (operation.kind_ == Kind::kFree) return;
  for (const auto& buffer : buffers) {
    if (!buffer || --buffer->users > 0 || !buffer->release) continue;
    std::shared_ptr<EventState> release = std::move(buffer->release);
    if (release->DropHold()) startable.push_back(std::move(release));
  }
}

}  // namespace ferry
