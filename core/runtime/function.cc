#include "ferry/function.h"

#include <new>

#include "runtime/future_state.h"

namespace ferry {
namespace {

class Finalized final : public Function::Impl {
 public:
  Finalized(Function function, std::function<void()> finalizer)
      : Impl(std::string(function.name())),
        function_(std::move(function)),
        finalizer_(std::move(finalizer)) {}
  ~Finalized() override {
    if (finalizer_) finalizer_();
  }

  Result<Value> Call(Args args, Duration timeout) const override {
    return function_.Call(args, timeout);
  }
  Future CallAsync(Args args) const override { return function_.CallAsync(args); }

 private:
  Function function_;
  std::function<void()> finalizer_;
};

Failure EmptyFunction() { return Fail(Code::kFailedPrecondition, "the function is empty"); }

}  // namespace

Future::Future(Result<Value> result) {
  auto state = std::make_shared<FutureState>(result ? Status() : Failure(result.error()));
  if (result) state->value = *result;
  event_ = Event(std::move(state));
}

Result<Value> Future::Get(Duration timeout) const {
  const auto& state = static_cast<const FutureState&>(*event_.state());
  if (!state.done() || !state.status()) FERRY_TRY(event_.Wait(timeout));
  return state.value;
}

Future Function::Impl::CallAsync(Args args) const { return Future(Call(args, kDefaultTimeout)); }

Result<Value> Function::Call(Args args, Duration timeout) const {
  if (!impl_) return EmptyFunction();
  return impl_->Call(args, timeout);
}

Future Function::CallAsync(Args args) const {
  return impl_ ? impl_->CallAsync(args) : Future(EmptyFunction());
}

Function Function::WithFinalizer(std::function<void()> finalizer) const {
  return Function(std::make_shared<Finalized>(*this, std::move(finalizer)));
}

namespace internal {

CheckedCallable::CheckedCallable(std::string name, std::vector<std::string> parameter_names,
                                 size_t count_min, size_t count_max)
    : Impl(std::move(name)),
      parameter_names_(std::move(parameter_names)),
      count_min_(count_min),
      count_max_(count_max) {}

Result<Value> CheckedCallable::Call(Args args, Duration /*timeout*/) const {
  if (args.size() < count_min_ || args.size() > count_max_) {
    const bool too_few = args.size() < count_min_;
    const size_t bound = too_few ? count_min_ : count_max_;
    const char* qualifier = count_min_ == count_max_ ? "" : too_few ? "at least " : "at most ";
    return Fail(Code::kInvalidArgument, "{} takes {}{} argument{}, got {}", name(), qualifier,
                bound, bound == 1 ? "" : "s", args.size());
  }
  try {
    return Invoke(args);
  } catch (const std::bad_alloc&) {
    return Fail(Code::kResourceExhausted, "{} ran out of memory", name());
  } catch (const std::exception& error) {
    return Fail(Code::kUnknown, "{} threw: {}", name(), error.what());
  } catch (...) {
    return Fail(Code::kUnknown, "{} threw something that is not a std::exception", name());
  }
}

Failure CheckedCallable::WrongType(size_t index, const std::string& expected,
                                   const Value& actual) const {
  const bool named = index < parameter_names_.size();
  return Fail(Code::kInvalidArgument, "{}: argument {}{} must be {}, got {}", name(), index,
              named ? fmt::format(" ({})", parameter_names_[index]) : "", expected,
              actual.Describe());
}

}  // namespace internal
}  // namespace ferry
