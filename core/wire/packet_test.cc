#include "wire/packet.h"

#include "ferry/testing.h"
#include "wire/handshake.h"

namespace ferry::wire {
namespace {

std::optional<Dialect> Detect(Dialect dialect, const Packet& request) {
  ByteWriter out;
  Encode(dialect, request, out);
  const std::string frame = out.Flatten();
  return Decoder({}).DetectFromRequest(Must(PeekHeader(AsBytes(frame), {})), AsBytes(frame));
}

TEST(Dialect, IsToldFromAnyFirstRequestThatDiffers) {
  const Shape shape = {2, 3};
  const Item tensor = Item::Tensor({.extents = TensorDescriptor::ExtentsOf(shape)});
  // The second device is where looking at single words goes wrong.
  for (const DeviceId id :
       {DeviceId(), DeviceId{DeviceType::kCudaHost, 0}, DeviceId{DeviceType::kCuda, 1}}) {
    const Item device = Item::Device(id);
    const std::vector<std::pair<Opcode, std::vector<Item>>> requests = {
        {Opcode::kGetGlobal,
         {Item::Text(std::string_view(
             "a name of sixty-five bytes, which is also the code of boxed text."))}},
        {Opcode::kGetGlobal, {Item::Text("")}},
        {Opcode::kGetAttr, {device, Item::Int(0)}},
        {Opcode::kAlloc, {device, Item::Int(8), Item::Int(64), Item::Type({})}},
        {Opcode::kAllocScoped, {tensor, Item()}},
        {Opcode::kAllocScoped, {tensor, Item::Text("global")}},
        {Opcode::kStreamSync, {device, Item::Pointer(0)}},
        {Opcode::kInit, {Item::Text("rpc.Connect"), Item::Text("host"), Item::Int(1)}},
    };
    for (const auto& [opcode, items] : requests) {
      for (const Dialect dialect : {Dialect::kFfi, Dialect::kLegacy}) {
        EXPECT_EQ(Detect(dialect, {opcode, items}), dialect)
            << OpcodeName(opcode) << " " << id.ToString();
      }
    }
    EXPECT_EQ(Detect(Dialect::kLegacy, {Opcode::kCreateStream, {&device, 1}}), std::nullopt);
  }
  EXPECT_EQ(Detect(Dialect::kLegacy, {Opcode::kInit}), std::nullopt);
}

TEST(Dialect, LegacyDoesNotPackSmallElements) {
  const Shape seven = {7};
  TensorDescriptor tensor{.dtype = {TypeCode::kInt, 4, 1},
                          .extents = TensorDescriptor::ExtentsOf(seven)};
  EXPECT_EQ(Must(ByteSizeOf(Dialect::kFfi, tensor)), 4);
  EXPECT_EQ(Must(ByteSizeOf(Dialect::kLegacy, tensor)), 7);
  tensor.dtype = ToWire(Dialect::kLegacy, DType::Of<bool>());
  EXPECT_EQ(tensor.dtype, (DType{TypeCode::kUInt, 1, 1}));
  EXPECT_EQ(Must(ByteSizeOf(Dialect::kFfi, tensor)), 7);
}

TEST(ExceptionText, CarriesTheCode) {
  const Error back = FromExceptionText(ToExceptionText({Code::kOutOfRange, "a: b"}));
  EXPECT_EQ(back.ToString(), "OutOfRange: a: b");
  EXPECT_EQ(FromExceptionText("ValueError: \x1b").ToString(), "Unknown: ValueError: \\x1b");
}

TEST(Handshake, ReadsAndWritesOptions) {
  using std::chrono::milliseconds;
  EXPECT_EQ(FormatClientRequest({"k", milliseconds(30'000)}), "client:k -timeout=30");
  const ClientRequest request = Must(ParseClientRequest("client:a:b  -other -timeout=2.5"));
  EXPECT_EQ(request.key, "a:b");
  EXPECT_EQ(request.timeout, milliseconds(2500));
  EXPECT_EQ(Must(ParseClientRequest("client: -timeout=1e300")).timeout, std::nullopt);
  for (const char* bad : {"", "server:k", "client:k -timeout=nan", "client:k -timeout=-1"}) {
    ExpectError(ParseClientRequest(bad), Code::kInvalidArgument);
  }
}

TEST(Handshake, KeysMatchOnlyWhole) {
  EXPECT_TRUE(KeysMatch("", ""));
  EXPECT_TRUE(KeysMatch("key", "key"));
  for (const char* wrong : {"", "k", "keykey", "kez"})
    EXPECT_FALSE(KeysMatch(wrong, "key")) << wrong;
  EXPECT_FALSE(KeysMatch("key", ""));
}

}  // namespace
}  // namespace ferry::wire
