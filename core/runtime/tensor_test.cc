#include "ferry/tensor.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "ferry/os.h"
#include "ferry/pattern.h"
#include "ferry/testing.h"
#include "rpc/server_for_test.h"

namespace ferry {
namespace {

constexpr DType kInt32 = DType::Of<int32_t>();

Tensor Counting(const Device& device, const Shape& shape, int32_t first = 0) {
  const Tensor tensor = Must(Tensor::Empty(device, kInt32, shape));
  std::vector<int32_t> values(tensor.element_count());
  std::iota(values.begin(), values.end(), first);
  Must(tensor.CopyFrom(values));
  return tensor;
}

// Where each element of a view lies in its buffer, worked out the slow way.
std::vector<int32_t> Positions(const Tensor& view) {
  std::vector<int32_t> positions(view.element_count());
  for (int64_t flat = 0; flat < std::ssize(positions); ++flat) {
    auto position = static_cast<int64_t>(view.byte_offset() / 4);
    int64_t rest = flat;
    for (size_t axis = view.rank(); axis-- > 0; rest /= view.shape()[axis])
      position += rest % view.shape()[axis] * view.strides()[axis];
    positions[flat] = static_cast<int32_t>(position);
  }
  return positions;
}

// `source` is a view of a Counting tensor.
void ExpectCopyMatchesModel(const Tensor& source, const Tensor& target,
                            const Tensor& whole_target) {
  std::vector<int32_t> expected = Must(whole_target.ToVector<int32_t>());
  const std::vector<int32_t> from = Positions(source);
  const std::vector<int32_t> to = Positions(target);
  for (size_t i = 0; i < to.size(); ++i) expected[to[i]] = from[i];
  Must(source.CopyTo(target));
  ExpectSameBytes(std::as_bytes(std::span<const int32_t>(Must(whole_target.ToVector<int32_t>()))),
                  std::as_bytes(std::span(expected)));
}

TEST(Tensor, BorrowsWithoutCopying) {
  std::array<float, 6> values = {0, 1, 2, 3, 4, 5};
  const Tensor tensor =
      Must(Tensor::Borrow(CpuDevice(LinuxOs()), std::span<float>(values), {2, 3}));
  EXPECT_EQ(tensor.data(), static_cast<void*>(values.data()));
  EXPECT_EQ(tensor.strides(), (Shape{3, 1}));
  EXPECT_EQ(tensor.ToString(), "float32[2, 3] on cpu:0");
  const Tensor row = Must(tensor.Slice(0, 1, 2));
  EXPECT_TRUE(row.is_contiguous());
  EXPECT_EQ(row.byte_offset(), 12);
  EXPECT_FALSE(Must(tensor.Transpose()).is_contiguous());
  Must(row.CopyFrom(std::array<float, 3>{7, 8, 9}));
  EXPECT_EQ(values[5], 9);
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  const Device cpu = CpuDevice(LinuxOs());
  const Tensor tensor = Counting(cpu, {2, 3});
  ExpectError(tensor.ToVector<float>(), Code::kInvalidArgument, "host data is float32");
  ExpectError(tensor.CopyFrom(std::vector<int32_t>(5)), Code::kInvalidArgument, "24 bytes");
  ExpectError(tensor.CopyTo(Counting(cpu, {3, 2})), Code::kInvalidArgument, "[3, 2]");
  ExpectError(tensor.View(kInt32, {6}, 1), Code::kOutOfRange);
  ExpectError(tensor.Slice(1, 2, 4), Code::kOutOfRange);
  ExpectError(tensor.Transpose({0, 0}), Code::kInvalidArgument);
  ExpectError(Must(tensor.Transpose()).View(kInt32, {6}), Code::kFailedPrecondition);
  ExpectError(Tensor::Over(tensor.buffer(), {kInt32, {2}, {-1}}), Code::kOutOfRange);
  ExpectError(Tensor::Over(tensor.buffer(), {kInt32, {3}, {INT64_MAX / 4}}), Code::kInvalidArgument,
              "too large");
  ExpectError(Tensor::Over(tensor.buffer(), {{TypeCode::kInt, 4, 1}, {2}, {2}}),
              Code::kInvalidArgument, "compact");
  ExpectError(Tensor().ToVector<int>(), Code::kFailedPrecondition);
  const std::array<int32_t, 1> constant = {1};
  ExpectError(Must(Tensor::Borrow(cpu, std::span<const int32_t>(constant), {})).CopyFrom(constant),
              Code::kPermissionDenied);
  Must(cpu.Free(tensor.buffer()).Wait());
  ExpectError(tensor.ToVector<int32_t>(), Code::kFailedPrecondition, "freed");
}

TEST(Tensor, RandomViewsCopyAsTheModelSays) {
  const TestServer server;
  const std::array devices = {CpuDevice(LinuxOs()), server.Cpu(), server.Cpu()};
  std::mt19937 random(1);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const auto view_of = [&](Tensor tensor, const Shape& shape) {
    std::vector<size_t> axes = {0, 1, 2};
    std::ranges::shuffle(axes, random);
    tensor = Must(tensor.Transpose(axes));
    for (size_t axis = 0; axis < 3; ++axis) {
      const int64_t step = shape[axis] <= 3 ? 1 + below(2) : 1;
      const int64_t reach = ((shape[axis] - 1) * step) + 1;
      const int64_t begin = below(6 - reach + 1);
      tensor = Must(tensor.Slice(axis, begin, begin + reach, step));
    }
    if (below(4) > 0) return tensor;
    Shape reversed = tensor.strides();
    reversed[0] = -reversed[0];
    return Must(Tensor::Over(tensor.buffer(),
                             {kInt32, shape, reversed,
                              tensor.byte_offset() + ((shape[0] - 1) * tensor.strides()[0] * 4)}));
  };
  for (int round = 0; round < 300; ++round) {
    const Shape shape = {1 + below(6), 1 + below(6), 1 + below(6)};
    const Tensor source = Counting(devices[below(3)], {6, 6, 6});
    const Tensor target = below(4) == 0 ? source : Counting(devices[below(3)], {6, 6, 6}, 1000);
    const Tensor from = view_of(source, shape);
    ExpectCopyMatchesModel(from, view_of(target, shape), target);
  }
}

TEST(Tensor, ReturnedTensorMayOverlapItsArgument) {
  const TestServer server;
  const Session session = server.Connect();
  const Tensor tensor = Counting(Must(session.GetDevice()), {1100, 1100});
  const auto echoed = Must(Must(session.Call("testing.echo", tensor)).As<Tensor>());
  ExpectCopyMatchesModel(Must(echoed.Transpose()), tensor, tensor);
}

TEST(Tensor, CopiesLargerThanTheStagingArea) {
  const TestServer server;
  const Tensor source = Counting(server.Cpu(), {1031, 1100});
  const Tensor transposed = Must(Tensor::Empty(server.Cpu(), kInt32, {1100, 1031}));
  ExpectCopyMatchesModel(Must(source.Transpose()), transposed, transposed);

  const std::vector<std::byte> data = MakePattern((13 << 20) + 1, 1);
  const Tensor local =
      Must(Tensor::Borrow(CpuDevice(LinuxOs()), std::span(data), {std::ssize(data)}));
  const Tensor back =
      Must(Must(Must(local.To(server.Cpu())).To(server.Cpu())).To(CpuDevice(LinuxOs())));
  ExpectSameBytes({back.data(), data.size()}, data);
}

}  // namespace
}  // namespace ferry
