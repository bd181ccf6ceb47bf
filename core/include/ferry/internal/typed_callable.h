// How a typed C++ callable becomes a Function. Included by ferry/function.h.
#pragma once

#include "ferry/function.h"

namespace ferry {
namespace internal {

// The part that does not depend on the callable's type.
class CheckedCallable : public Function::Impl {
 public:
  CheckedCallable(std::string name, std::vector<std::string> parameter_names, size_t count_min,
                  size_t count_max);
  Result<Value> Call(Args args, Duration timeout) const final;

 protected:
  virtual Result<Value> Invoke(Args args) const = 0;
  Failure WrongType(size_t index, const std::string& expected, const Value& actual) const;

 private:
  std::vector<std::string> parameter_names_;
  size_t count_min_;
  size_t count_max_;
};

template <class T>
Result<Value> ToResult(T&& returned) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (std::same_as<Plain, Failure>) {
    return std::forward<T>(returned);
  } else if constexpr (std::same_as<Plain, Status>) {
    if (!returned) return Failure(std::forward<T>(returned).error());
    return Value();
  } else if constexpr (requires { typename Plain::error_type; }) {
    if (!returned) return Failure(std::forward<T>(returned).error());
    return Value(*std::forward<T>(returned));
  } else {
    return Value(std::forward<T>(returned));
  }
}

template <class Callable, class Signature>
class TypedCallable;

template <class Callable, class R, class... Params>
class TypedCallable<Callable, std::function<R(Params...)>> final : public CheckedCallable {
 public:
  TypedCallable(std::string name, Callable callable, std::vector<std::string> parameter_names)
      : CheckedCallable(std::move(name), std::move(parameter_names), CountMin(),
                        (kIsRest<Params> || ...) ? SIZE_MAX : sizeof...(Params)),
        callable_(std::move(callable)) {}

 private:
  template <class Param>
  static constexpr bool kIsRest = std::same_as<std::remove_cvref_t<Param>, Args>;

  static constexpr size_t CountMin() {
    size_t position = 0;
    size_t count = 0;
    ((++position,
      count = kIsRest<Params> || Optional<std::remove_cvref_t<Params>> ? count : position),
     ...);
    return count;
  }

  template <class T>
  bool Unpack(Args args, size_t index, T& out, Result<Value>& failure) const {
    if constexpr (kIsRest<T>) {
      out = args.subspan(std::min(index, args.size()));
    } else if (index < args.size() && !args[index].Read(out)) [[unlikely]] {
      failure = WrongType(index, Value::TypeName<T>(), args[index]);
      return false;
    }
    return true;
  }

  Result<Value> Invoke([[maybe_unused]] Args args) const override {
    return std::apply(
        [&](auto&&... typed) -> Result<Value> {
          Result<Value> failure;
          [[maybe_unused]] size_t index = 0;
          if (!(Unpack(args, index++, typed, failure) && ...)) return failure;
          if constexpr (std::is_void_v<R>) {
            callable_(std::forward<Params>(typed)...);
            return Value();
          } else {
            return ToResult(callable_(std::forward<Params>(typed)...));
          }
        },
        std::tuple<std::remove_cvref_t<Params>...>());
  }

  mutable Callable callable_;
};

}  // namespace internal

template <class Callable>
Function::Function(std::string name, Callable callable, std::vector<std::string> parameter_names)
    : impl_(std::make_shared<
            internal::TypedCallable<Callable, decltype(std::function(std::move(callable)))>>(
          std::move(name), std::move(callable), std::move(parameter_names))) {}

}  // namespace ferry
