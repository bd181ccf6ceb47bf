// What a server must refuse. The reply is an Exception, nothing changes, and the session goes on.
#include <cstring>

#include "conformance/rpc_contract.h"

namespace ferry::conformance {
namespace {

using wire::Item;
using wire::Opcode;

constexpr int64_t kSize = 64;

// Starts with memory that no refused request may change.
class Refusal {
 public:
  explicit Refusal(RawClient& client)
      : client_(client), data_(client.Allocate(MakePattern(kSize, 1))) {}

  uint64_t data() const { return data_; }
  wire::TensorDescriptor tensor(uint64_t offset = 0) const {
    return RawClient::Describe(data_, shape_, offset);
  }
  wire::TensorDescriptor tensor_at(uint64_t data) const {
    return RawClient::Describe(data, shape_);
  }

  template <class T>
  void Expect(const Result<T>& reply, std::string_view what, std::string_view mention = {},
              Here where = Here::current()) {
    Check(reply ? nullptr : &reply.error(), what, mention, where);
  }

 private:
  void Check(const Error* error, std::string_view what, std::string_view mention, Here where) {
    if (error == nullptr) AbortTest(fmt::format("the server accepted {}", what), where);
    internal::ExpectError(error, error->code, mention, where);
    ExpectSameBytes(AsBytes(Must(client_.CopyFrom(tensor(), kSize), where)), MakePattern(kSize, 1),
                    where);
  }

  RawClient& client_;
  const Shape shape_ = {kSize};
  const uint64_t data_;
};

template <class T>
std::string Patched(std::string frame, size_t offset, T value) {
  std::memcpy(&frame[offset], &value, sizeof(value));
  return frame;
}

void ExpectHandleRefusedEverywhere(RawClient& client, Refusal& refusal, uint64_t echo,
                                   uint64_t handle, const std::string& which) {
  const Item cpu = Item::Device({});
  const Item pointer = Item::Pointer(handle);
  const Item bad = Item::Tensor(refusal.tensor_at(handle));
  const Item good = Item::Tensor(refusal.tensor());
  const auto expect = [&](const auto& reply, std::string_view use) {
    refusal.Expect(reply, fmt::format("{} {}", which, use));
  };
  const auto as_argument = [&](const Item& item) {
    return client.Exchange({Opcode::kCall, {&item, 1}, echo});
  };

  expect(client.Exchange({Opcode::kCall, {}, handle}), "as the function of a Call");
  expect(as_argument(bad), "as a tensor argument");
  for (const ValueKind kind : {ValueKind::kFunction, ValueKind::kModule, ValueKind::kObject}) {
    expect(as_argument(Item::Handle(kind, handle)),
           fmt::format("as an argument of kind {}", KindName(kind)));
  }
  expect(client.CopyTo(refusal.tensor_at(handle), MakePattern(kSize, 2)), "in CopyTo");
  expect(client.CopyFrom(refusal.tensor_at(handle), kSize), "in CopyFrom");
  expect(client.SystemCall(Opcode::kCopyAmong, {bad, good, Item::Pointer(0)}),
         "as CopyAmong's source");
  expect(client.SystemCall(Opcode::kCopyAmong, {good, bad, Item::Pointer(0)}),
         "as CopyAmong's target");
  expect(client.SystemCall(Opcode::kFreeData, {cpu, pointer}), "in FreeData");
  expect(client.FreeHandle(handle, ValueKind::kFunction), "in FreeHandle");
  if (handle == 0) return;  // which is the default stream, and a valid pointer
  expect(as_argument(pointer), "as a pointer argument");
  expect(client.SystemCall(Opcode::kCopyAmong, {good, good, pointer}), "as CopyAmong's stream");
  for (const Opcode opcode : {Opcode::kStreamSync, Opcode::kFreeStream, Opcode::kSetStream}) {
    expect(client.SystemCall(opcode, {cpu, pointer}), "in " + wire::OpcodeName(opcode));
  }
}

Cases<RpcContract> cases;

FERRY_CASE(RpcContract, RefusesDeadHandles) {
  NeedDestructive();
  Refusal refusal(raw());
  const uint64_t echo = NeedRaw("testing.echo");
  const uint64_t freed_data = raw().Allocate(MakePattern(kSize, 3));
  const uint64_t freed_function =
      raw().CallForHandle(NeedRaw("rpc.test.add_to_lhs"), {Item::Int(1)});
  Must(raw().SystemCall(Opcode::kFreeData, {Item::Device({}), Item::Pointer(freed_data)}));
  Must(raw().FreeHandle(freed_function, ValueKind::kFunction));
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, 0, "a null handle");
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, refusal.data() ^ (1U << 31),
                                "a handle never issued");
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, refusal.data() ^ (uint64_t{1} << 62),
                                "a handle with a high bit set");
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, freed_data, "freed memory");
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, freed_function, "a freed function");
}

FERRY_CASE(RpcContract, RefusesAnotherSessionsHandles) {
  NeedDestructive();
  Refusal refusal(raw());
  const uint64_t echo = NeedRaw("testing.echo");
  const std::unique_ptr<RawClient> other = AnotherRawClient();
  const uint64_t theirs = other->Allocate(MakePattern(kSize, 4));
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, theirs, "another session's memory");
  ExpectHandleRefusedEverywhere(raw(), refusal, echo, other->GetGlobal("testing.echo"),
                                "another session's function");
  ExpectSameBytes(AsBytes(Must(other->CopyFrom(refusal.tensor_at(theirs), kSize))),
                  MakePattern(kSize, 4));
}

FERRY_CASE(RpcContract, RefusesHandlesOfAnotherKind) {
  NeedDestructive();
  Refusal refusal(raw());
  const uint64_t echo = NeedRaw("testing.echo");
  refusal.Expect(raw().Exchange({Opcode::kCall, {}, refusal.data()}), "memory as a function");
  refusal.Expect(raw().FreeHandle(refusal.data(), ValueKind::kTensor), "memory in FreeHandle");
  refusal.Expect(raw().CopyFrom(refusal.tensor_at(echo), 1), "a function as memory");
  refusal.Expect(raw().SystemCall(Opcode::kFreeData, {Item::Device({}), Item::Pointer(echo)}),
                 "a function in FreeData");
  for (const ValueKind kind : {ValueKind::kModule, ValueKind::kObject, ValueKind::kPointer}) {
    const Item argument = Item::Handle(kind, echo);
    refusal.Expect(raw().Exchange({Opcode::kCall, {&argument, 1}, echo}),
                   fmt::format("a function as {}", KindName(kind)));
  }
  const uint64_t owner = raw().CallForHandle(echo, {Item::Tensor(refusal.tensor())});
  refusal.Expect(raw().SystemCall(Opcode::kFreeData, {Item::Device({}), Item::Pointer(owner)}),
                 "a returned tensor in FreeData");
  Must(raw().FreeHandle(owner, ValueKind::kTensor));
  refusal.Expect(raw().FreeHandle(owner, ValueKind::kTensor), "a second FreeHandle");
}

FERRY_CASE(RpcContract, RefusesCopiesOutOfRange) {
  NeedDestructive();
  Refusal refusal(raw());
  refusal.Expect(raw().CopyFrom(refusal.tensor(), kSize + 1), "a download one byte too long");
  refusal.Expect(raw().CopyTo(refusal.tensor(), MakePattern(kSize + 1, 2)),
                 "an upload one byte too long");
  refusal.Expect(raw().CopyTo(refusal.tensor(kSize), MakePattern(1, 2)),
                 "an upload just past the end");
  refusal.Expect(raw().CopyTo(refusal.tensor(UINT64_MAX - 7), MakePattern(16, 2)),
                 "an offset and size that wrap");
  refusal.Expect(raw().CopyFrom(refusal.tensor(8), UINT64_MAX - 7), "an offset and size that wrap");

  const Shape twice = {2 * kSize};
  const Item large =
      Item::Tensor(RawClient::Describe(raw().Allocate(MakePattern(2 * kSize, 2)), twice));
  const Item inflated = Item::Tensor(RawClient::Describe(refusal.data(), twice));
  refusal.Expect(raw().SystemCall(Opcode::kCopyAmong,
                                  {large, Item::Tensor(refusal.tensor()), Item::Pointer(0)}),
                 "a large tensor into a small one");
  refusal.Expect(raw().SystemCall(Opcode::kCopyAmong, {large, inflated, Item::Pointer(0)}),
                 "a target larger than its memory");
  refusal.Expect(raw().Exchange({Opcode::kCall, {&inflated, 1}, NeedRaw("testing.echo")}),
                 "an argument larger than its memory");
}

FERRY_CASE(RpcContract, RefusesImpossibleTensors) {
  NeedDestructive();
  Refusal refusal(raw());
  const auto allocate = [&](const Shape& shape, DType dtype = DType::Of<uint8_t>()) {
    wire::TensorDescriptor tensor = RawClient::Describe(0, shape);
    tensor.dtype = dtype;
    return raw().SystemCall(Opcode::kAllocScoped, {Item::Tensor(tensor), Item()});
  };
  refusal.Expect(allocate({-1}), "a negative dimension");
  refusal.Expect(allocate({-1, -1}), "two negative dimensions");
  refusal.Expect(allocate({int64_t{1} << 32, int64_t{1} << 32}), "a size that wraps to zero");
  refusal.Expect(allocate(Shape(1000, 1)), "a rank of 1000");
  refusal.Expect(allocate({4}, {TypeCode::kFloat, 0, 1}), "a dtype of zero bits");
  refusal.Expect(allocate({4}, {TypeCode::kFloat, 32, 0}), "a dtype of zero lanes");
  refusal.Expect(allocate({int64_t{1} << 50}), "an allocation beyond the device's memory");
  refusal.Expect(raw().SystemCall(Opcode::kAlloc,
                                  {Item::Device({}), Item::Int(-1), Item::Int(64), Item::Type({})}),
                 "a negative size");
}

FERRY_CASE(RpcContract, RefusesImpossibleCounts) {
  NeedDestructive();
  Refusal refusal(raw());
  const Item name = Item::Text("testing.echo");
  const std::string lookup = raw().Frame({Opcode::kGetGlobal, {&name, 1}});
  const std::string download =
      raw().Frame({.opcode = Opcode::kCopyFrom, .tensor = refusal.tensor(), .copy_bytes = 1});
  const std::string upload = raw().Frame(
      {.opcode = Opcode::kCopyTo, .tensor = refusal.tensor(), .copy_bytes = 8}, MakePattern(8, 2));
  constexpr size_t kBody = wire::kHeaderBytes;
  for (const int32_t count : {-1, INT32_MIN, INT32_MAX}) {
    refusal.Expect(raw().Exchange(Patched(lookup, kBody, count)),
                   fmt::format("an argument count of {}", count));
    refusal.Expect(raw().Exchange(Patched(download, kBody + 16, count)),
                   fmt::format("a rank of {}", count));
    refusal.Expect(raw().Exchange(Patched(upload, kBody + 16, count)),
                   fmt::format("a rank of {}", count));
  }
  refusal.Expect(raw().Exchange(Patched(lookup, kBody + 8, UINT64_MAX)),
                 "text longer than its frame");
  refusal.Expect(raw().Exchange(Patched(lookup, kBody + 8, uint64_t{3})),
                 "a frame with bytes to spare");
  refusal.Expect(raw().Exchange(Patched(upload, kBody + 40, uint64_t{9})),
                 "a CopyTo shorter than it claims");
  refusal.Expect(raw().SystemCall(Opcode::kGetAttr, {}), "a system call without its values");
  refusal.Expect(raw().SystemCall(Opcode::kGetGlobal, {Item::Int(1)}), "a number as a name");
}

FERRY_CASE(RpcContract, RefusesAHugeFrameBeforeItArrives) {
  NeedDestructive();
  for (const int64_t length : {int64_t{-1}, int64_t{1} << 50}) {
    RawClient client(Must(subject().open()));
    client.Start(subject().options);
    // The server may close at a negative length, so nothing is sent after one.
    const std::string header = client.Frame({Opcode::kCall})
                                   .substr(0, length < 0 ? wire::kLengthBytes : wire::kHeaderBytes);
    EXPECT_FALSE(client.Exchange(Patched(header, 0, length)).has_value()) << length;
  }
}

FERRY_CASE(RpcContract, NamesUnknownCodes) {
  NeedDestructive();
  Refusal refusal(raw());
  const Item number = Item::Int(1);
  const std::string frame = raw().Frame({Opcode::kGetGlobal, {&number, 1}});
  refusal.Expect(raw().Exchange(Patched(frame, wire::kLengthBytes, 77)), "an unknown opcode", "77");
  refusal.Expect(raw().Exchange(Patched(frame, wire::kHeaderBytes + 4, 55)), "an unknown type code",
                 "55");
  refusal.Expect(raw().Exchange({Opcode::kReturn}), "a reply as a request");
  refusal.Expect(raw().Exchange({.opcode = Opcode::kInit, .version = wire::kProtocolVersion}),
                 "a second Init");
}

FERRY_CASE(RpcContract, NamesAnUnknownVersion) {
  NeedDestructive();
  RawClient client(Must(subject().open()));
  EXPECT_FALSE(client.SystemCall(Opcode::kGetGlobal, {Item::Text("testing.echo")}).has_value())
      << "before Init";
  const auto reply = client.Exchange({.opcode = Opcode::kInit, .version = "0.7.0"});
  ASSERT_FALSE(reply.has_value());
  ExpectError(reply, reply.error().code, "0.7.0");
}

FERRY_CASE(RpcContract, RefusesNamesOutsideTheWorkDirectory) {
  NeedDestructive();
  Need("tvm.rpc.server.upload");
  for (const char* name :
       {"../ferry-check.bin", "a/../../ferry-check.bin", "/tmp/ferry-check.bin", "..", ""}) {
    EXPECT_FALSE(session().UploadFile(name, AsBytes("x"), kPatience).has_value())
        << "uploaded " << name;
  }
  for (const char* name : {"/proc/version", "../../../../../../../../proc/version"}) {
    EXPECT_FALSE(session().DownloadFile(name, kPatience).has_value()) << "downloaded " << name;
  }
}

FERRY_CASE(RpcContract, HandshakeRefusesImpossibleKeyLengths) {
  NeedDestructive();
  const Endpoint endpoint = NeedEndpoint();
  for (const int32_t length : {-1, INT32_MAX}) {
    const ChannelPtr channel = Must(Dial(os(), endpoint, Soon()));
    const std::array opening = {0xff271, length};
    Must(channel->WriteFully(std::as_bytes(std::span(opening)), Soon()));
    int32_t answer = 0;
    const Status read = channel->ReadFully(std::as_writable_bytes(std::span(&answer, 1)), Soon());
    EXPECT_TRUE(read ? answer != opening[0] : read.error().code != Code::kDeadlineExceeded)
        << length;
  }
  ExpectError(session().GetFunction("no.such.function", kPatience), Code::kNotFound);
}

}  // namespace

void RegisterRefusalCases(const RpcSubject& subject) { cases.Register("rpc", subject); }

}  // namespace ferry::conformance
