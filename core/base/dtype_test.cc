#include "ferry/dtype.h"

#include "ferry/device_id.h"
#include "ferry/testing.h"

namespace ferry {
namespace {

TEST(DType, NamesRoundTrip) {
  for (const char* name : {"bool", "int4", "uint1", "int64", "float16x4", "bfloat16", "complex64",
                           "handle", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz",
                           "float8_e5m2x2", "float6_e2m3fn", "float4_e2m1fn"}) {
    EXPECT_EQ(Must(DType::Parse(name)).ToString(), name);
  }
}

TEST(DType, UsesDLPacksNumbers) {
  EXPECT_EQ(Must(DType::Parse("bool")), (DType{TypeCode{6}, 8, 1}));
  EXPECT_EQ(Must(DType::Parse("float8_e4m3fn")), (DType{TypeCode{10}, 8, 1}));
  EXPECT_EQ(Must(DType::Parse("float4_e2m1fnx2")), (DType{TypeCode{17}, 4, 2}));
  EXPECT_EQ(Must(DType::Parse(" Float ")), DType::Of<float>());
}

TEST(DType, RefusesNonsense) {
  for (const char* name :
       {"", "flaot32", "int0", "int256", "float32x0", "float32x", "bool8", "int-4", "float8_e9"}) {
    ExpectError(DType::Parse(name), Code::kInvalidArgument, "not a dtype");
  }
}

TEST(ByteSize, PacksSmallElementsAndCatchesOverflow) {
  EXPECT_EQ(Must(ByteSize({TypeCode::kInt, 4, 1}, Shape{7})), 4);
  EXPECT_EQ(Must(ByteSize(DType::Of<double>(), {})), 8);
  EXPECT_EQ(Must(ByteSize(DType::Of<double>(), Shape{3, 0})), 0);
  ExpectError(ByteSize(DType::Of<float>(), Shape{0, -1}), Code::kInvalidArgument, "negative");
  ExpectError(ByteSize(DType::Of<float>(), Shape{1LL << 31, 1LL << 31}), Code::kInvalidArgument,
              "too large");
  ExpectError(ByteSize({TypeCode::kInt, 8, 0}, Shape{1}), Code::kInvalidArgument, "zero");
}

TEST(DeviceId, Parses) {
  EXPECT_EQ(Must(DeviceId::Parse("CUDA:3")), (DeviceId{DeviceType::kCuda, 3}));
  EXPECT_EQ(Must(DeviceId::Parse("cpu")).ToString(), "cpu:0");
  for (const char* name : {"gpu:0", "cpu:-1", "cpu:", "cpu:x"})
    ExpectError(DeviceId::Parse(name), Code::kInvalidArgument);
}

}  // namespace
}  // namespace ferry
