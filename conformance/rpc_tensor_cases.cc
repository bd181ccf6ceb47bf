// Tensors and copies.
#include "conformance/rpc_contract.h"

namespace ferry::conformance {
namespace {

using wire::Item;
using wire::Opcode;
using Data = std::vector<std::byte>;

constexpr DType kByte = DType::Of<uint8_t>();

Cases<RpcContract> cases;

FERRY_CASE(RpcContract, TensorArgumentArrives) {
  const Function check_ones = Need("rpc.test.remote_tensor_func", "rpc.test.remote_array_func");
  std::vector<double> values(12, 1.0);
  const Tensor tensor = RemoteTensor(DType::Of<double>(), {3, 4}, std::as_bytes(std::span(values)));
  Must(check_ones.Within(kPatience, tensor));
  values.back() = 2;
  Must(tensor.CopyFrom(values, kPatience));
  EXPECT_FALSE(check_ones.Within(kPatience, tensor).has_value());
}

FERRY_CASE(RpcContract, ReturnedTensorOutlivesItsFunction) {
  const Function make = Need("rpc.test.remote_return_nd");
  const auto tensor = Call<Tensor>(Call<Function>(make, "get_arr"));
  EXPECT_EQ(Must(tensor.ToVector<float>(kPatience)), std::vector<float>(10));
  Must(Must(tensor.Slice(0, 7, 8)).CopyFrom(std::vector{2.5F}, kPatience));
  EXPECT_EQ(Call<double>(Call<Function>(make, "get_arr_elem"), tensor, 7), 2.5);
}

FERRY_CASE(RpcContract, EchoedTensorOutlivesTheArgument) {
  const Function echo = Need("testing.echo");
  const Data data = MakePattern(256, 1);
  auto echoed = Call<Tensor>(echo, Must(RemoteTensor(kByte, {256}, data).View(kByte, {100}, 64)));
  const Tensor likely_reuse = RemoteTensor(kByte, {256}, MakePattern(256, 2));
  ExpectSameBytes(Contents(echoed), Bytes(data).subspan(64, 100));
  echoed = {};
  ExpectSameBytes(Contents(likely_reuse), MakePattern(256, 2));
}

FERRY_CASE(RpcContract, ForeignTensorIsRefusedBeforeSending) {
  const Function echo = Need("testing.echo");
  const Tensor local = Must(Tensor::Empty(CpuDevice(os()), kByte, {4}));
  ExpectError(echo.Within(kPatience, 0, local), Code::kInvalidArgument, "argument 1");
  const Tensor other =
      Must(Tensor::Empty(Must(AnotherSession().GetDevice()), kByte, {4}, kPatience));
  ExpectError(echo.Within(kPatience, other), Code::kInvalidArgument, "argument 0");
}

FERRY_CASE(RpcContract, LargeAndSmallCopiesAlternate) {
  for (const size_t size : {14'000'000, 500'000, 14'000'000}) {
    const Data data = MakePattern(Capped(size), size % 97);
    ExpectSameBytes(Contents(RemoteTensor(kByte, {std::ssize(data)}, data)), data);
  }
}

FERRY_CASE(RpcContract, ViewTouchesOnlyItsRange) {
  Data expected = MakePattern(256, 1);
  const Tensor whole = RemoteTensor(kByte, {256}, expected);
  const Tensor view = Must(whole.View(DType::Of<int32_t>(), {2, 4}, 64));
  ExpectSameBytes(Contents(view), Bytes(expected).subspan(64, 32));
  FillPattern(MutableBytes(expected).subspan(64, 32), 2);
  Must(view.CopyFromBytes(MakePattern(32, 2), kPatience));
  ExpectSameBytes(Contents(whole), expected);
}

FERRY_CASE(RpcContract, TransposedSliceLeavesItsNeighbours) {
  const Tensor whole = Must(Tensor::Empty(cpu(), DType::Of<int16_t>(), {3, 4}, kPatience));
  Must(whole.CopyFrom(std::vector<int16_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, kPatience));
  const Tensor columns = Must(Must(whole.Slice(1, 1, 3)).Transpose());
  EXPECT_EQ(Must(columns.ToVector<int16_t>(kPatience)), (std::vector<int16_t>{1, 5, 9, 2, 6, 10}));
  Must(columns.CopyFrom(std::vector<int16_t>{-1, -2, -3, -4, -5, -6}, kPatience));
  EXPECT_EQ(Must(whole.ToVector<int16_t>(kPatience)),
            (std::vector<int16_t>{0, -1, -4, 3, 4, -2, -5, 7, 8, -3, -6, 11}));
}

FERRY_CASE(RpcContract, SevenInt4ValuesLeaveTheEighth) {
  const DType int4 = Must(DType::Parse("int4"));
  const Tensor whole = RemoteTensor(int4, {10}, AsBytes("\xff\xff\xff\xff\xff"));
  Must(Must(whole.Slice(0, 0, 7)).CopyFromBytes(AsBytes("\x21\x43\x65\x07"), kPatience));
  ExpectSameBytes(Contents(whole), AsBytes("\x21\x43\x65\xf7\xff"));
}

FERRY_CASE(RpcContract, RankZeroAndEmptyTensorsWork) {
  const Data data = MakePattern(8, 1);
  const Tensor scalar = RemoteTensor(DType::Of<double>(), {}, data);
  const Tensor empty = RemoteTensor(DType::Of<float>(), {0, 3}, {});
  ExpectSameBytes(Contents(scalar), data);
  EXPECT_TRUE(Contents(empty).empty());
  const Function echo = Need("testing.echo");
  ExpectSameBytes(Contents(Call<Tensor>(echo, scalar)), data);
  EXPECT_EQ(Call<Tensor>(echo, empty).shape(), (Shape{0, 3}));
}

FERRY_CASE(RpcContract, DownloadIsNotChangedByTheNextUpload) {
  // Also shows that neither side blocks in a write while the other does.
  const Data before = MakePattern(Capped(12 << 20), 1);
  const Data after = MakePattern(before.size(), 2);
  Data downloaded(before.size());
  const Tensor tensor = RemoteTensor(kByte, {std::ssize(before)}, before);
  const Device device = tensor.device();
  // Neither waits for the other, so both are on the wire at once, in this order.
  const std::array events = {device.Download(tensor.range(), downloaded),
                             device.Upload(after, tensor.range())};
  const Status done = events[1].Wait(kPatience).and_then([&] { return events[0].Wait(kPatience); });
  for (const Event& event : events) event.Cancel();
  Must(done);
  ExpectSameBytes(downloaded, before);
  ExpectSameBytes(Contents(tensor), after);
}

FERRY_CASE(RpcContract, CopiesAsAStockClientDoes) {
  // Each piece carries the whole shape, and need not fall on an element's boundary.
  const Data data = MakePattern(64, 1);
  const Shape shape = {4, 4};
  wire::TensorDescriptor tensor = RawClient::Describe(0, shape);
  tensor.dtype = DType::Of<float>();
  tensor.data =
      Must(raw().SystemCall(Opcode::kAllocScoped, {Item::Tensor(tensor), Item::Text("global")}))
          .bits;
  for (size_t at = 0; at < data.size(); at += 13) {
    tensor.byte_offset = at;
    Must(raw().CopyTo(tensor, Bytes(data).subspan(at, std::min<size_t>(13, data.size() - at))));
  }
  tensor.byte_offset = 0;
  ExpectSameBytes(AsBytes(Must(raw().CopyFrom(tensor, data.size()))), data);
  Must(raw().SystemCall(Opcode::kFreeData, {Item::Device({}), Item::Pointer(tensor.data)}));
}

FERRY_CASE(RpcContract, NewMemoryShowsNoOtherSessionsBytes) {
  for (const size_t size : {4096, 300'000}) {
    const Data secret = MakePattern(Capped(size), 7);
    const auto allocate = [&] {
      return Must(Tensor::Empty(Must(Must(Connect(subject().options)).GetDevice()), kByte,
                                {std::ssize(secret)}, kPatience));
    };
    {
      const Tensor earlier = allocate();
      Must(earlier.CopyFromBytes(secret, kPatience));
      Must(earlier.device().Free(earlier.buffer()).Wait(kPatience));
    }
    EXPECT_EQ(AsText(Contents(allocate())).find(AsText(secret).substr(2048, 16)),
              std::string_view::npos);
  }
}

FERRY_CASE(RpcContract, ServesOnAfterACloseWithCallsPending) {
  const Function echo = Need("testing.echo");
  for (int i = 0; i < 200; ++i) echo.Async(i);
  session().Close();
  Must(Connect(subject().options));
}

FERRY_CASE(RpcContract, CloseLeavesHandlesThatSaySo) {
  const Tensor tensor = RemoteTensor(kByte, {4}, AsBytes("abcd"));
  const Function echo = Need("testing.echo");
  session().Close();
  ExpectError(tensor.ToVector<uint8_t>(kPatience), Code::kCancelled, "closed");
  ExpectError(echo.Within(kPatience, 1), Code::kCancelled, "closed");
  ExpectError(echo.Async(1).Get(kPatience), Code::kCancelled, "closed");
}

}  // namespace

void RegisterTensorCases(const RpcSubject& subject) { cases.Register("rpc", subject); }

}  // namespace ferry::conformance
