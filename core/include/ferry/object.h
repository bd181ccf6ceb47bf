#pragma once

#include <any>
#include <memory>
#include <string>

#include "ferry/value.h"

namespace ferry {

// A shared handle to anything. It crosses the wire as a reference, which the peer can only pass
// back.
class Object {
 public:
  static constexpr ValueKind kValueKind = ValueKind::kObject;
  struct Impl {
    std::string type_name;
    std::any pointer;
  };

  Object() = default;
  explicit Object(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  // `type_name` appears in messages.
  template <class T>
  Object(std::string type_name, std::shared_ptr<T> pointer)
      : impl_(std::make_shared<const Impl>(Impl{std::move(type_name), std::move(pointer)})) {}

  explicit operator bool() const { return impl_ != nullptr; }
  bool operator==(const Object&) const = default;
  std::string_view type_name() const { return impl_ ? impl_->type_name : std::string_view(); }

  // Null unless it was made from a pointer to exactly this type.
  template <class T>
  std::shared_ptr<T> Get() const {
    const auto* pointer = impl_ ? std::any_cast<std::shared_ptr<T>>(&impl_->pointer) : nullptr;
    return pointer != nullptr ? *pointer : nullptr;
  }

  const std::shared_ptr<const Impl>& impl() const { return impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

}  // namespace ferry
