// Sessions, calls and files.
#include <cmath>

#include "conformance/rpc_contract.h"
#include "ferry/object.h"

namespace ferry::conformance {
namespace {

using wire::Item;
using wire::Opcode;

Cases<RpcContract> cases;

FERRY_CASE(RpcContract, HandshakeRefusesAWrongKey) {
  Endpoint endpoint = NeedEndpoint();
  endpoint.key += "-wrong";
  ExpectError(OpenChannel(os(), endpoint), Code::kUnauthenticated);
}

FERRY_CASE(RpcContract, SessionTimeoutIsReported) {
  const Endpoint endpoint = NeedEndpoint();
  // TVM's C++ server aborts on a fraction of a second.
  const Duration limit = subject().offers_everything ? Duration(kMoment) : std::chrono::seconds(1);
  RawClient client(Must(OpenChannel(os(), endpoint, {.session_timeout = limit})));
  const auto unasked = client.Exchange("");
  ExpectError(unasked, Code::kDeadlineExceeded, "RPCSessionTimeoutError");
}

FERRY_CASE(RpcContract, UnknownConstructorIsAnError) {
  ConnectOptions options = subject().options;
  options.dialect = Must(Connect(options)).dialect();
  options.constructor = {"no.such.constructor"};
  const Result<Session> refused = Connect(options);
  ASSERT_FALSE(refused.has_value());
  ExpectError(refused, refused.error().code, "no.such.constructor");
}

FERRY_CASE(RpcContract, MissingFunctionIsNull) {
  ExpectError(session().GetFunction("no.such.function", kPatience), Code::kNotFound,
              "has no function named");
}

FERRY_CASE(RpcContract, EmptyFramesAreSkipped) {
  const Item name = Item::Text("no.such.function");
  const std::string frame = std::string(16, '\0') + raw().Frame({Opcode::kGetGlobal, {&name, 1}});
  EXPECT_EQ(Must(raw().Exchange(frame)).opcode, Opcode::kReturn);
}

FERRY_CASE(RpcContract, NumbersKeepEveryBit) {
  const Function echo = Need("testing.echo");
  for (const int64_t number : {INT64_MIN, int64_t{-1}, int64_t{0}, int64_t{1} << 32, INT64_MAX}) {
    EXPECT_EQ(Call<int64_t>(echo, number), number);
  }
  for (const double number : {-0.0, 0.1, 5e-324, HUGE_VAL, std::nan("")}) {
    EXPECT_EQ(std::bit_cast<uint64_t>(Call<double>(echo, number)), std::bit_cast<uint64_t>(number));
  }
}

FERRY_CASE(RpcContract, OtherScalarsRoundTrip) {
  const Function echo = Need("testing.echo");
  EXPECT_TRUE(Call<Value>(echo, nullptr).is_none());
  EXPECT_TRUE(Call<bool>(echo, true));
  EXPECT_FALSE(Call<bool>(echo, false));
  EXPECT_EQ(Call<void*>(echo, static_cast<void*>(nullptr)), nullptr);
  EXPECT_EQ(Call<DeviceId>(echo, DeviceId{DeviceType::kCuda, 3}).ToString(), "cuda:3");
  for (const char* name : {"float16x4", "bool", "float8_e5m2"}) {
    EXPECT_EQ(Call<DType>(echo, Must(DType::Parse(name))).ToString(), name);
  }
}

FERRY_CASE(RpcContract, TextAndBytesRoundTrip) {
  const Function echo = Need("testing.echo");
  for (const std::string& text : {std::string(), std::string("a"), std::string("żółć \"8\"\n"),
                                  std::string(Capped(100'000), 'x')}) {
    EXPECT_TRUE(Call<std::string>(echo, text) == text)
        << text.size() << " bytes of text came back changed";
  }
  for (const size_t size : {0, 3, 8, 16384, 300'000}) {
    std::vector<std::byte> bytes = MakePattern(Capped(size), 1);
    if (size > 0) bytes[1] = std::byte{0};
    const Future later = echo.Async(bytes);
    ExpectSameBytes(Must(Call<Value>(echo, bytes).As<Bytes>()), bytes);
    ExpectSameBytes(Must(Must(later.Get(kPatience)).As<Bytes>()), bytes);
  }
}

FERRY_CASE(RpcContract, ArgumentsKeepTheirOrder) {
  EXPECT_EQ(Call<std::string>(Need("rpc.test.strcat"), "abc", 11), "abc:11");
  EXPECT_EQ(Call<std::string>(Need("rpc.test.runtime_str_concat"), "abc", "def"), "abcdef");
}

FERRY_CASE(RpcContract, ErrorReachesTheCallerAndTheSessionGoesOn) {
  const Result<Value> failed = Need("rpc.test.except").Within(kPatience, "planted failure");
  ASSERT_FALSE(failed.has_value());
  ExpectError(failed, failed.error().code, "planted failure");
  EXPECT_EQ(Call<int>(Need("rpc.test.addone"), 41), 42);
}

FERRY_CASE(RpcContract, ReturnedFunctionsKeepTheirState) {
  const Function add_to = Need("rpc.test.add_to_lhs");
  const auto plus_ten = Call<Function>(add_to, 10);
  const auto plus_twenty = Call<Function>(add_to, 20);
  EXPECT_EQ(Call<int>(plus_ten, 12), 22);
  EXPECT_EQ(Call<int>(plus_twenty, 12), 32);
}

FERRY_CASE(RpcContract, FunctionsCanBeArguments) {
  NeedDestructive();  // stock clients never send one, so a server may not be ready for it
  EXPECT_EQ(Call<int>(Call<Function>(Need("testing.echo"), Need("rpc.test.addone")), 1), 2);
}

FERRY_CASE(RpcContract, ObjectsTravelByReference) {
  std::vector<Value> extents(100);
  for (int i = 0; i < 100; ++i) extents[i] = i * i;
  const Value shape = Must(Need("ffi.Shape", "runtime.ShapeTuple").Call(extents, kPatience));
  EXPECT_EQ(shape.kind(), ValueKind::kObject);
  EXPECT_EQ(Call<int>(Need("rpc.testing.GetShapeSize", "runtime.GetShapeTupleSize"), shape), 100);
  EXPECT_EQ(Call<int>(Need("rpc.testing.GetShapeElem", "runtime.GetShapeTupleElem"), shape, 9), 81);
}

FERRY_CASE(RpcContract, ModulesOfferTheirFunctionsAndImports) {
  const Function make_module = Need("ferry.test.make_module");
  const auto parent = Call<Module>(make_module, "own");
  EXPECT_EQ(Call<std::string>(Must(parent.GetFunction("own"))), "own");
  ExpectError(parent.GetFunction("imported"), Code::kNotFound);
  Must(parent.Import(Call<Module>(make_module, "imported")));
  EXPECT_EQ(Call<std::string>(Must(parent.GetFunction("imported"))), "imported");
}

FERRY_CASE(RpcContract, PipelinedCallsGetTheirOwnReplies) {
  const Function echo = Need("testing.echo");
  std::vector<Future> calls;
  for (size_t i = 0; i < Capped(SIZE_MAX) / 100 && i < 5000; ++i) calls.push_back(echo.Async(i));
  for (size_t i = calls.size(); i-- > 0;)
    ASSERT_EQ(Must(Must(calls[i].Get(kPatience)).As<size_t>()), i);
}

FERRY_CASE(RpcContract, LateReplyIsDropped) {
  const Function sleep = Need("ferry.test.sleep");
  const Function addone = Need("rpc.test.addone");
  // A thread that is held up long enough finds its reply there after all, so it may take a retry.
  Result<Value> late;
  for (int ms = 50; late && ms < 10'000; ms *= 4) late = sleep.Within(Duration::zero(), ms, "late");
  ExpectError(late, Code::kDeadlineExceeded, "ferry.test.sleep");
  EXPECT_EQ(Call<int>(addone, 1), 2);
}

FERRY_CASE(RpcContract, EightThreadsShareASession) {
  const Function echo = Need("testing.echo");
  InParallel(8, [&](int thread) {
    for (int i = 0; i < 100; ++i) {
      const int number = (thread * 1000) + i;
      const Result<Value> reply =
          i % 3 == 0 ? echo.Async(number).Get(kPatience) : echo.Within(kPatience, number);
      ASSERT_EQ(Must(Must(reply).As<int>()), number);
    }
  });
}

FERRY_CASE(RpcContract, SessionsRunSideBySide) {
  std::vector<Function> echoes = {Need("testing.echo")};
  while (echoes.size() < 8)
    echoes.push_back(Must(AnotherSession().GetFunction("testing.echo", kPatience)));
  InParallel(8, [&](int thread) {
    for (int i = 0; i < 20; ++i) ASSERT_EQ(Call<int>(echoes[thread], thread), thread);
  });
}

FERRY_CASE(RpcContract, FilesRoundTrip) {
  Need("tvm.rpc.server.upload");
  const std::string name =
      fmt::format("ferry-check-{}.bin", os().clock->Now().time_since_epoch().count());
  for (const size_t size : {700'000, 3, 0}) {
    const std::vector<std::byte> contents = MakePattern(Capped(size), size % 100);
    Must(session().UploadFile(name, contents, kPatience));
    ExpectSameBytes(AsBytes(Must(session().DownloadFile(name, kPatience))), contents);
  }
  Must(session().RemoveFile(name, kPatience));
  EXPECT_FALSE(session().DownloadFile(name, kPatience).has_value());
  Must(session().RemoveFile(name, kPatience));
}

FERRY_CASE(RpcContract, MissingDeviceDoesNotExist) {
  ExpectError(session().GetDevice({DeviceType::kVpi, 7}, kPatience), Code::kNotFound,
              "has no device");
}

FERRY_CASE(RpcContract, StreamOpcodesAreAnswered) {
  const Item device = Item::Device({});
  Must(raw().SystemCall(Opcode::kSetDevice, {device}));
  const Item stream = Item::Pointer(Must(raw().SystemCall(Opcode::kCreateStream, {device})).bits);
  Must(raw().SystemCall(Opcode::kSetStream, {device, stream}));
  EXPECT_EQ(Must(raw().SystemCall(Opcode::kStreamSync, {device, stream})).kind, ValueKind::kNone);
  // Older servers end the session at opcode 21.
  if (raw().dialect() == Dialect::kFfi || subject().offers_everything) {
    EXPECT_EQ(Must(raw().SystemCall(Opcode::kGetStream, {device})).bits, stream.bits);
  }
  Must(raw().SystemCall(Opcode::kFreeStream, {device, stream}));
}

}  // namespace

void RegisterCallCases(const RpcSubject& subject) { cases.Register("rpc", subject); }

}  // namespace ferry::conformance
