#include "ferry/registry.h"

#include <map>

#include "base/text.h"
#include "os/sync.h"

namespace ferry {

// A function that leaves the table is dropped after the lock, since its finalizer may come back.
struct Registry::State {
  struct Entry {
    Function function;
    Reach reach = Reach::kPeers;
  };

  explicit State(const Os& os) : mutex(os) {}

  Entry Find(std::string_view name) {
    const Lock lock(mutex);
    const auto found = entries.find(name);
    return found == entries.end() ? Entry() : found->second;
  }

  Mutex mutex;
  std::map<std::string, Entry, std::less<>> entries;
};

Registry::Registry(const Os& os) : state_(std::make_shared<State>(os)) {}

Status Registry::Register(const Function& function, Reach reach) {
  if (function.name().empty()) return Fail(Code::kInvalidArgument, "the function has no name");
  const Lock lock(state_->mutex);
  if (state_->entries.try_emplace(std::string(function.name()), State::Entry{function, reach})
          .second) {
    return {};
  }
  return Fail(Code::kAlreadyExists, "a function named {} is already registered",
              Quote(function.name()));
}

void Registry::Replace(const Function& function, Reach reach) {
  State::Entry entry{function, reach};
  const Lock lock(state_->mutex);
  std::swap(state_->entries[std::string(function.name())], entry);
}

bool Registry::Remove(std::string_view name) {
  decltype(state_->entries)::node_type removed;
  const Lock lock(state_->mutex);
  removed = state_->entries.extract(std::string(name));
  return !removed.empty();
}

Result<Function> Registry::LookUp(std::string_view name, Duration /*timeout*/) const {
  if (Function function = state_->Find(name).function) return function;
  return Fail(Code::kNotFound, "no function is named {}", Quote(name));
}

Function Registry::FindForPeer(std::string_view name) const {
  const State::Entry entry = state_->Find(name);
  return entry.reach == Reach::kPeers ? entry.function : Function();
}

std::vector<std::string> Registry::List() const {
  const Lock lock(state_->mutex);
  std::vector<std::string> names;
  names.reserve(state_->entries.size());
  for (const auto& [name, entry] : state_->entries) names.push_back(name);
  return names;
}

std::function<std::optional<Registry>()> Registry::Weak() const {
  return [weak = std::weak_ptr(state_)]() -> std::optional<Registry> {
    if (auto state = weak.lock()) return Registry(std::move(state));
    return std::nullopt;
  };
}

}  // namespace ferry
