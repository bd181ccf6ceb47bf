// Packed functions: any callable behind one signature, here or across a wire.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "ferry/event.h"
#include "ferry/value.h"

namespace ferry {

// The result of a call that may still be running.
class Future {
 public:
  explicit Future(Result<Value> result);
  // For Ferry's own use: an event that carries a value.
  explicit Future(std::shared_ptr<EventState> state) : event_(std::move(state)) {}

  const Event& event() const { return event_; }
  // May be called again, after a timeout too.
  Result<Value> Get(Duration timeout = kDefaultTimeout) const;

 private:
  Event event_;
};

// A shared handle. Any thread may call it, so the callable must allow that.
class Function {
 public:
  static constexpr ValueKind kValueKind = ValueKind::kFunction;

  class Impl {
   public:
    explicit Impl(std::string name) : name_(std::move(name)) {}
    virtual ~Impl() = default;
    const std::string& name() const { return name_; }
    virtual Result<Value> Call(Args args, Duration timeout) const = 0;
    virtual Future CallAsync(Args args) const;

   private:
    std::string name_;
  };

  Function() = default;
  explicit Function(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  // Wraps a callable whose parameters are types that Value::As gives. Trailing std::optional ones
  // may be left out by the caller, and a last parameter of type Args takes all that remain. It
  // returns void, anything that makes a Value, or a Result of either; an exception becomes an
  // error. Each call checks the count and the types, and errors use `name` and `parameter_names`.
  template <class Callable>
  Function(std::string name, Callable callable, std::vector<std::string> parameter_names = {});

  explicit operator bool() const { return impl_ != nullptr; }
  bool operator==(const Function&) const = default;
  std::string_view name() const { return impl_ ? impl_->name() : std::string_view(); }

  // A function that calls this one, and runs `finalizer` when its last handle is gone.
  Function WithFinalizer(std::function<void()> finalizer) const;

  // The timeout bounds the wait for a remote function. A local one runs to its end.
  Result<Value> Call(Args args, Duration timeout = kDefaultTimeout) const;
  // A remote call is queued behind earlier ones without waiting for them. A local one runs now.
  Future CallAsync(Args args) const;

  // The same three, with the arguments written out.
  template <class... Ts>
  Result<Value> operator()(const Ts&... args) const {
    return Call(Pack(args...));
  }
  template <class... Ts>
  Result<Value> Within(Duration timeout, const Ts&... args) const {
    return Call(Pack(args...), timeout);
  }
  template <class... Ts>
  Future Async(const Ts&... args) const {
    return CallAsync(Pack(args...));
  }

  const std::shared_ptr<const Impl>& impl() const { return impl_; }

 private:
  template <class T>
  static Value PackOne(const T& arg) {
    if constexpr (std::is_null_pointer_v<T>) {
      return {};
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      return Value::Borrow(std::string_view(arg));
    } else if constexpr (std::is_convertible_v<const T&, Bytes>) {
      return Value::Borrow(Bytes(arg));
    } else {
      return Value(arg);
    }
  }
  template <class... Ts>
  static std::array<Value, sizeof...(Ts)> Pack(const Ts&... args) {
    return {PackOne(args)...};
  }

  std::shared_ptr<const Impl> impl_;
};

// A Function with a C++ signature: `TypedFunction<int(int, int)> add(function)`.
template <class Signature>
class TypedFunction;

template <class R, class... Params>
class TypedFunction<R(Params...)> {
  static_assert(!std::is_same_v<R, std::string_view> && !std::is_same_v<R, Bytes>,
                "the result would dangle; use std::string or Value");

 public:
  explicit TypedFunction(Function function, Duration timeout = kDefaultTimeout)
      : function_(std::move(function)), timeout_(timeout) {}

  Result<R> operator()(const Params&... args) const {
    [[maybe_unused]] const Value result = FERRY_TRY(function_.Within(timeout_, args...));
    if constexpr (std::is_void_v<R>) {
      return {};
    } else {
      Result<R> typed = result.As<R>();
      if (!typed) return Explain(typed.error(), "the result of {}", function_.name());
      return typed;
    }
  }

 private:
  Function function_;
  Duration timeout_;
};

// Whatever has functions by name: a Registry, a Module or a Session.
class FunctionSource {
 public:
  // Fails with kNotFound.
  Result<Function> GetFunction(std::string_view name, Duration timeout = kDefaultTimeout) const {
    return LookUp(name, timeout);
  }

  // `source.Get<int(int, int)>("add")`. The timeout bounds the lookup, and then each call.
  template <class Signature>
  Result<TypedFunction<Signature>> Get(std::string_view name,
                                       Duration timeout = kDefaultTimeout) const {
    return TypedFunction<Signature>(FERRY_TRY(GetFunction(name, timeout)), timeout);
  }

  // Looks a function up and calls it once, with the default timeout.
  template <class... Ts>
  Result<Value> Call(std::string_view name, const Ts&... args) const {
    return FERRY_TRY(GetFunction(name))(args...);
  }

 protected:
  ~FunctionSource() = default;

 private:
  virtual Result<Function> LookUp(std::string_view name, Duration timeout) const = 0;
};

}  // namespace ferry

#include "ferry/internal/typed_callable.h"  // IWYU pragma: export
