#include "os/backstop.h"

namespace ferry {

Backstop::Backstop(const Os& os, Chore chore)
    : shared_(std::make_shared<Shared>(os, std::move(chore))) {}

void Backstop::Shared::Run() {
  const Lock lock(mutex);
  while (true) {
    while (!stopped && !armed) changed.Wait(kNever);
    const Deadline due = os.clock->After(kTick);
    while (!stopped && !hurried && changed.Wait(due)) {
    }
    if (stopped) return;
    const bool was_hurried = std::exchange(hurried, false);
    armed = false;
    const Unlock unlock(mutex);
    if (chore(was_hurried)) armed = true;
  }
}

void Backstop::Request(bool hurry) {
  const Lock lock(shared_->mutex);
  if (shared_->stopped) return;
  if (!thread_) {
    // Without a thread the chore is left to whoever waits for it, and the next request tries again.
    auto started = shared_->os.threads->Start([shared = shared_] { shared->Run(); });
    if (!started) return;
    thread_ = std::move(*started);
  }
  shared_->armed = true;
  shared_->hurried |= hurry;
  shared_->changed.NotifyAll();
}

void Backstop::Stop() {
  std::unique_ptr<os::Thread> joined;
  const Lock lock(shared_->mutex);
  shared_->stopped = true;
  shared_->changed.NotifyAll();
  joined = std::move(thread_);
}

}  // namespace ferry
