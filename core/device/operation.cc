#include "base/text.h"
#include "device/scheduler.h"

namespace ferry {

Operation::Operation(std::shared_ptr<Scheduler> scheduler, Kind kind, uint64_t bytes)
    : EventState(scheduler->os()), scheduler_(std::move(scheduler)), kind_(kind), bytes_(bytes) {}

void Operation::WaitFor(const Event& event) {
  const std::shared_ptr<EventState>& dependency = event.state();
  if (!dependency || (dependency->done() && dependency->status())) return;
  {
    const Lock lock(mutex());
    dependencies_.push_back(dependency);
  }
  dependency->Hold(shared_from_this());
  // Waiting for this operation drives its own device, but no other.
  const auto* operation = dynamic_cast<const Operation*>(dependency.get());
  if (operation == nullptr || operation->scheduler_ != scheduler_) dependency->Expedite();
}

Status Operation::TakeDependencyStatus() {
  std::vector<std::shared_ptr<EventState>> dependencies;
  if (!dependencies_.empty()) {  // nobody changes the list any more
    const Lock lock(mutex());
    dependencies.swap(dependencies_);
  }
  for (const auto& dependency : dependencies) {
    if (!dependency->status()) return dependency->status();
  }
  return {};
}

std::optional<Status> Operation::Start() {
  Status dependencies = TakeDependencyStatus();
  if (claimed_.exchange(true)) return std::nullopt;
  if (!dependencies && kind_ != Kind::kFree && kind_ != Kind::kSync) return dependencies;
  Backend::Outcome outcome = Run();
  if (outcome && !*outcome) return Explain(outcome->error(), "{}", Describe());
  return outcome;
}

Backend::Outcome Operation::Run() {
  Backend& backend = scheduler_->backend();
  const Task task(shared_from_this());
  if (kind_ == Kind::kAllocate) return backend.Allocate(bytes_, task);
  if (kind_ == Kind::kSync) return backend.Sync(task);
  if (kind_ == Kind::kFree) {
    const std::shared_ptr<DeviceMemory> memory = std::move(target_.buffer->memory);
    return memory ? backend.Free(*memory, task) : Status();
  }
  if (bytes_ == 0) return Status();
  if (kind_ == Kind::kUpload)
    return backend.Upload(Bytes(host_source_, bytes_), target_.place(), task);
  if (kind_ == Kind::kDownload) {
    return backend.Download(source_.place(), MutableBytes(host_target_, bytes_), task);
  }
  return backend.Copy(source_.place(), target_.place(), bytes_, task);
}

void Operation::Retire(Startable& startable) { scheduler_->Retire(*this, startable); }

void Operation::Drive(Deadline deadline) {
  scheduler_->backend().Drive(Task(shared_from_this()), deadline);
}

void Operation::Expedite() {
  if (!done()) scheduler_->backend().Expedite();
}

void Operation::Cancel() {
  if (kind_ == Kind::kFree) return;  // releases always release
  cancelled_ = true;
  if (!claimed_.exchange(true)) {
    Complete(Fail(Code::kCancelled, "{} was cancelled", Describe()));
    return;
  }
  if (kind_ != Kind::kUpload && kind_ != Kind::kDownload) return;
  do {
    scheduler_->backend().Interrupt(Task(shared_from_this()));
  } while (!Await(os().clock->After(std::chrono::milliseconds(1))));
}

std::string Operation::Describe() const {
  static constexpr auto kNames =
      std::to_array({"an allocation", "a release", "an upload", "a download", "a copy"});
  if (kind_ == Kind::kSync) return fmt::format("a sync of {}", scheduler_->name());
  return fmt::format("{} of {} on {}", kNames[static_cast<size_t>(kind_)], FormatBytes(bytes_),
                     scheduler_->name());
}

std::shared_ptr<EventState> Operation::Blocker() {
  const Lock lock(mutex());
  for (const auto& dependency : dependencies_) {
    if (!dependency->done()) return dependency;
  }
  return nullptr;
}

void Task::Finish(Status status) const {
  const std::shared_ptr<Operation> operation = operation_;  // a callback may destroy this Task
  if (!status) status = Explain(status.error(), "{}", operation->Describe());
  operation->Complete(std::move(status));
}

void Task::Provide(std::shared_ptr<DeviceMemory> memory) const {
  operation_->scheduler_->Provide(*operation_->target_.buffer, std::move(memory));
}

bool Task::finished() const { return operation_->done(); }
bool Task::cancelled() const { return operation_->cancelled_; }
uint64_t Task::tag() const { return operation_->tag_.load(std::memory_order_acquire); }
void Task::set_tag(uint64_t tag) const { operation_->tag_.store(tag, std::memory_order_release); }

}  // namespace ferry
