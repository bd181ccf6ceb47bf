#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ferry/function.h"

namespace ferry {

struct Os;

// Functions by name. There is no global one: each server is given its own. A shared handle, safe to
// use from any thread.
class Registry final : public FunctionSource {
 public:
  // Whether a server that is given this registry lets its peers call the function.
  enum class Reach : uint8_t { kPeers, kLocalOnly };

  explicit Registry(const Os& os);

  // Under the function's own name. Fails with kAlreadyExists.
  Status Register(const Function& function, Reach reach = Reach::kPeers);
  template <class Callable>
  Status Register(std::string name, Callable callable,
                  std::vector<std::string> parameter_names = {}) {
    return Register(Function(std::move(name), std::move(callable), std::move(parameter_names)));
  }
  // Registers it whether or not the name is taken. Whoever holds the old function keeps it.
  void Replace(const Function& function, Reach reach = Reach::kPeers);
  // False if there was none.
  bool Remove(std::string_view name);

  // Empty if there is none that peers may call.
  Function FindForPeer(std::string_view name) const;
  // Sorted.
  std::vector<std::string> List() const;

  // For a registered function that needs its own registry, and must not keep it alive.
  std::function<std::optional<Registry>()> Weak() const;

 private:
  struct State;
  Result<Function> LookUp(std::string_view name, Duration timeout) const override;
  explicit Registry(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace ferry
