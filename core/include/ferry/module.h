#pragma once

#include <memory>
#include <string>

#include "ferry/function.h"

namespace ferry {

// A set of functions that travels as one value, and may import others. GetFunction looks in the
// module, then in its imports. A shared handle.
class Module final : public FunctionSource {
 public:
  static constexpr ValueKind kValueKind = ValueKind::kModule;

  class Impl {
   public:
    virtual ~Impl() = default;
    virtual std::string_view kind() const = 0;
    // An empty function if there is none.
    virtual Result<Function> Find(std::string_view name, bool search_imports,
                                  Duration timeout) const = 0;
    virtual Status Import(const Module& child, Duration timeout) const;
  };

  Module() = default;
  explicit Module(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  // A module of these functions.
  Module(const Os& os, std::string kind, const std::vector<Function>& functions);

  explicit operator bool() const { return impl_ != nullptr; }
  bool operator==(const Module& other) const { return impl_ == other.impl_; }
  std::string_view kind() const { return impl_ ? impl_->kind() : std::string_view(); }

  // Refuses an import that would make a cycle.
  Status Import(const Module& child, Duration timeout = kDefaultTimeout) const;

  const std::shared_ptr<const Impl>& impl() const { return impl_; }

 private:
  Result<Function> LookUp(std::string_view name, Duration timeout) const override;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace ferry
