#include "ferry/function.h"

#include "ferry/module.h"
#include "ferry/object.h"
#include "ferry/os.h"
#include "ferry/registry.h"
#include "ferry/testing.h"

namespace ferry {
namespace {

template <class T>
T Typed(const Result<Value>& result) {
  return Must(Must(result).As<T>());
}

TEST(Value, ConvertsOnlyWithoutLoss) {
  EXPECT_EQ(Must(Value(3).As<double>()), 3);
  EXPECT_EQ(Must(Value(true).As<int>()), 1);
  EXPECT_EQ(Must(Value(UINT64_MAX).As<uint64_t>()), UINT64_MAX);
  EXPECT_EQ(Must(Value("float32").As<DType>()), DType::Of<float>());
  EXPECT_EQ(Must(Value().As<std::optional<int>>()), std::nullopt);
  ExpectError(Value(UINT64_MAX).As<int64_t>(), Code::kInvalidArgument, "18446744073709551615");
  ExpectError(Value(300).As<uint8_t>(), Code::kInvalidArgument, "expected uint8, got int 300");
  ExpectError(Value(-1).As<uint64_t>(), Code::kInvalidArgument);
  ExpectError(Value(2.0).As<int>(), Code::kInvalidArgument, "float");
  ExpectError(Value(2).As<bool>(), Code::kInvalidArgument);
  ExpectError(Value("x").As<Bytes>(), Code::kInvalidArgument, "expected bytes, got text");
}

TEST(Value, CopyOfABorrowedOneOwnsItsBytes) {
  std::string text = "borrowed";
  Value kept;
  Must(Function("keep", [&](const Value& value) { kept = value; })(text));
  text.assign("overrun!");
  EXPECT_EQ(Must(kept.As<std::string>()), "borrowed");
}

TEST(Value, ObjectGivesBackOnlyItsOwnType) {
  const Value value = Object("counter", std::make_shared<int>(7));
  EXPECT_EQ(*Must(value.As<Object>()).Get<int>(), 7);
  EXPECT_EQ(Must(value.As<Object>()).Get<float>(), nullptr);
}

int Negate(int x) { return -x; }

TEST(Function, WrapsAnyCallable) {
  EXPECT_EQ(Typed<int>(Function("pointer", Negate)(2)), -2);
  EXPECT_TRUE(Must(Function("nothing", [] {})()).is_none());
  const Function counter("counter",
                         [count = std::make_unique<int>(0)]() mutable { return ++*count; });
  Must(counter());
  EXPECT_EQ(Typed<int>(counter.Async().Get()), 2);
  const Function wide("wide", [](int a, float b, bool c, const std::string& d, Bytes e, DType f,
                                 DeviceId g, void* h, const Function& i, int8_t j, uint16_t k) {
    return fmt::format("{} {} {} {} {} {} {} {} {} {} {}", a, b, c, d, e.size(), f.ToString(),
                       g.ToString(), h, i.name(), j, k);
  });
  EXPECT_EQ(Typed<std::string>(wide(1, 2.5, true, "d", AsBytes("ee"), DType::Of<bool>(), DeviceId(),
                                    nullptr, counter, -3, 4)),
            "1 2.5 true d 2 bool cpu:0 0x0 counter -3 4");
}

TEST(Function, ErrorsNameTheArgument) {
  const Function scale("scale", [](double x, int32_t times) { return x * times; }, {"x", "times"});
  ExpectError(scale(1.0, "two"), Code::kInvalidArgument,
              "scale: argument 1 (times) must be int32, got text \"two\"");
  ExpectError(scale(1.0), Code::kInvalidArgument, "scale takes 2 arguments, got 1");
  ExpectError(scale(1.0, 2, 3), Code::kInvalidArgument, "got 3");
  ExpectError(Function()(), Code::kFailedPrecondition);
}

TEST(Function, TakesOptionalAndRemainingArguments) {
  const Function count("count", [](int first, std::optional<int> second, Args rest) {
    return first + second.value_or(10) + std::ssize(rest);
  });
  EXPECT_EQ(Typed<int>(count(1)), 11);
  EXPECT_EQ(Typed<int>(count(1, 2, "a", "b")), 5);
  ExpectError(count(), Code::kInvalidArgument, "at least 1 argument,");
}

TEST(Function, FailuresAndExceptionsBecomeErrors) {
  ExpectError(Function("f", []() -> Result<int> { return Fail(Code::kNotFound, "gone"); })(),
              Code::kNotFound, "gone");
  ExpectError(Function("f", [] { throw std::runtime_error("thrown"); }).Async().Get(),
              Code::kUnknown, "thrown");
}

TEST(Function, FinalizerRunsOnceAfterTheLastHandle) {
  int finalized = 0;
  Value held = Function("f", Negate).WithFinalizer([&] { ++finalized; });
  EXPECT_EQ(Typed<int>(Must(held.As<Function>())(1)), -1);
  EXPECT_EQ(finalized, 0);
  held = {};
  EXPECT_EQ(finalized, 1);
}

TEST(Registry, RegistersReplacesAndLists) {
  Registry registry(LinuxOs());
  Must(registry.Register("b", Negate));
  Must(registry.Register("a", [] { return "text"; }));
  ExpectError(registry.Register("b", Negate), Code::kAlreadyExists);
  const auto old = Must(registry.Get<int(int)>("b"));
  registry.Replace({"b", [](int x) { return x; }});
  EXPECT_EQ(Must(old(1)), -1);
  EXPECT_EQ(Typed<int>(registry.Call("b", 1)), 1);
  EXPECT_EQ(registry.List(), (std::vector<std::string>{"a", "b"}));
  ExpectError(Must(registry.Get<int()>("a"))(), Code::kInvalidArgument, "the result of a");
  EXPECT_TRUE(registry.Remove("a"));
  ExpectError(registry.GetFunction("a"), Code::kNotFound);
  ExpectError(Registry(LinuxOs()).GetFunction("b"), Code::kNotFound);
}

TEST(Registry, FinalizerMayUseIt) {
  Registry registry(LinuxOs());
  size_t seen = 0;
  Must(registry.Register(
      Function("f", Negate).WithFinalizer([&] { seen = registry.List().size(); })));
  registry.Replace({"f", Negate});
  EXPECT_EQ(seen, 1);
}

TEST(Module, SearchesImportsAndRefusesCycles) {
  const Module root(LinuxOs(), "test", {});
  Module last = root;
  for (int i = 0; i < 50'000; ++i) {
    const Module next(LinuxOs(), "test", {});
    Must(last.Import(next));
    last = next;
  }
  Must(last.Import(Module(LinuxOs(), "test", {{"negate", Negate}})));
  EXPECT_EQ(Typed<int>(root.Call("negate", 4)), -4);
  ExpectError(last.Import(root), Code::kInvalidArgument, "itself");
  ExpectError(root.GetFunction("absent"), Code::kNotFound);
}

}  // namespace
}  // namespace ferry
