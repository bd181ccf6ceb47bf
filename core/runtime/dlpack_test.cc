#include "ferry/dlpack.h"

#include "ferry/os.h"
#include "ferry/testing.h"

namespace ferry {
namespace {

// Someone else's tensor: four floats, seen backwards.
struct Foreign {
  Foreign() {
    managed.dl_tensor = {values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &extent, &stride, 12};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deletions;
    };
  }

  std::array<float, 4> values = {0, 1, 2, 3};
  int64_t extent = 4;
  int64_t stride = -1;
  DLManagedTensor managed{};
  int deletions = 0;
};

TEST(DLPack, ImportSharesMemoryAndDeletesOnce) {
  Foreign foreign;
  Tensor slice = Must(Must(FromDLPack(CpuDevice(LinuxOs()), &foreign.managed)).Slice(0, 1, 3));
  foreign.values[1] = 9;
  EXPECT_EQ(Must(slice.ToVector<float>()), (std::vector<float>{2, 9}));
  EXPECT_EQ(foreign.deletions, 0);
  slice = {};
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, RefusedImportStillDeletes) {
  Foreign foreign;
  foreign.managed.dl_tensor.device.device_type = kDLCUDA;
  ExpectError(FromDLPack(CpuDevice(LinuxOs()), &foreign.managed), Code::kUnimplemented, "cuda:0");
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, ExportOutlivesTheTensor) {
  const Device cpu = CpuDevice(LinuxOs());
  Tensor tensor = Must(Tensor::Empty(cpu, DType::Of<int16_t>(), {2, 3}));
  Must(tensor.CopyFrom(std::vector<int16_t>{0, 1, 2, 3, 4, 5}));
  DLManagedTensor* managed = Must(ToDLPack(Must(tensor.Slice(1, 1, 3))));
  Must(cpu.Free(std::exchange(tensor, {}).buffer()).Wait());
  EXPECT_EQ(managed->dl_tensor.dtype.bits, 16);
  EXPECT_EQ(managed->dl_tensor.strides[0], 3);
  EXPECT_EQ(Must(Must(FromDLPack(cpu, managed)).ToVector<int16_t>()),
            (std::vector<int16_t>{1, 2, 4, 5}));
}

TEST(DLPack, VersionedTensorsCarryTheReadOnlyFlag) {
#ifdef DLPACK_MAJOR_VERSION
  const Device cpu = CpuDevice(LinuxOs());
  const std::array<bool, 2> values = {true, false};
  const Tensor constant = Must(Tensor::Borrow(cpu, std::span<const bool>(values), {2}));
  ExpectError(ToDLPack(constant), Code::kFailedPrecondition, "read-only");
  DLManagedTensorVersioned* managed = Must(ToDLPackVersioned(constant));
  EXPECT_EQ(managed->dl_tensor.dtype.code, kDLBool);
  EXPECT_TRUE(Must(FromDLPack(cpu, managed)).is_read_only());
  managed = Must(ToDLPackVersioned(constant));
  ++managed->version.major;
  ExpectError(FromDLPack(cpu, managed), Code::kUnimplemented, "version");
#else
  GTEST_SKIP() << "built with DLPack 0.x";
#endif
}

}  // namespace
}  // namespace ferry
