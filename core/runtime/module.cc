#include "ferry/module.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "os/sync.h"

namespace ferry {
namespace {

class LocalModule final : public Module::Impl {
 public:
  LocalModule(const Os& os, std::string kind, std::vector<Function> functions)
      : kind_(std::move(kind)), functions_(std::move(functions)), mutex_(os) {}

  // A long chain of imports is let go of one at a time, not by recursion.
  ~LocalModule() override {
    while (!imports_.empty()) {
      const Module last = std::move(imports_.back());
      imports_.pop_back();
      const auto* local = dynamic_cast<const LocalModule*>(last.impl().get());
      if (local == nullptr || last.impl().use_count() > 1) continue;
      std::ranges::move(std::exchange(local->imports_, {}), std::back_inserter(imports_));
    }
  }

  std::string_view kind() const override { return kind_; }

  Result<Function> Find(std::string_view name, bool search_imports,
                        Duration timeout) const override {
    const auto own = std::ranges::find(functions_, name, &Function::name);
    if (own != functions_.end()) return *own;
    if (!search_imports) return Function();
    for (const Module& imported : AllImports()) {
      const bool listed_in_full =
          dynamic_cast<const LocalModule*>(imported.impl().get()) != nullptr;
      if (Function found = FERRY_TRY(imported.impl()->Find(name, !listed_in_full, timeout)))
        return found;
    }
    return Function();
  }

  Status Import(const Module& child, Duration /*timeout*/) const override {
    if (const auto* local = dynamic_cast<const LocalModule*>(child.impl().get())) {
      const auto is_this = [this](const Module& module) { return module.impl().get() == this; };
      if (local == this || std::ranges::any_of(local->AllImports(), is_this)) {
        return Fail(Code::kInvalidArgument, "a module cannot import itself, even by way of others");
      }
    }
    const Lock lock(mutex_);
    if (std::ranges::find(imports_, child) == imports_.end()) imports_.push_back(child);
    return {};
  }

 private:
  // Direct and indirect, nearest first, each once.
  std::vector<Module> AllImports() const {
    std::vector<Module> all;
    std::set<const Impl*> seen;
    const auto add_imports_of = [&](const LocalModule& module) {
      const Lock lock(module.mutex_);
      for (const Module& imported : module.imports_) {
        if (seen.insert(imported.impl().get()).second) all.push_back(imported);
      }
    };
    add_imports_of(*this);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows on the way
    for (size_t i = 0; i < all.size(); ++i) {
      if (const auto* local = dynamic_cast<const LocalModule*>(all[i].impl().get()))
        add_imports_of(*local);
    }
    return all;
  }

  const std::string kind_;
  const std::vector<Function> functions_;
  mutable Mutex mutex_;
  mutable std::vector<Module> imports_;
};

Failure EmptyModule() { return Fail(Code::kFailedPrecondition, "the module is empty"); }

}  // namespace

Status Module::Impl::Import(const Module& /*child*/, Duration /*timeout*/) const {
  return Fail(Code::kUnimplemented, "a module of kind {} cannot import others", Quote(kind()));
}

Module::Module(const Os& os, std::string kind, const std::vector<Function>& functions)
    : impl_(std::make_shared<LocalModule>(os, std::move(kind), functions)) {}

Result<Function> Module::LookUp(std::string_view name, Duration timeout) const {
  if (!impl_) return EmptyModule();
  if (Function function = FERRY_TRY(impl_->Find(name, /*search_imports=*/true, timeout)))
    return function;
  return Fail(Code::kNotFound, "the module has no function named {}", Quote(name));
}

Status Module::Import(const Module& child, Duration timeout) const {
  if (!impl_ || !child) return EmptyModule();
  return impl_->Import(child, timeout);
}

}  // namespace ferry
