// Tensors in host memory, to and from other frameworks, without a copy. This header is all inline,
// so it follows whichever DLPack the program uses; versioned tensors need 1.0 or later.
#pragma once

#include <bit>

#include <dlpack/dlpack.h>

#include "ferry/tensor.h"

namespace ferry {
namespace internal {

template <class Managed>
Result<Managed*> ExportDLPack(const Tensor& tensor) {
  if (!tensor || (tensor.byte_size() > 0 && tensor.data() == nullptr)) {
    return Fail(Code::kFailedPrecondition, "tensor {} is not in this process's memory",
                tensor.ToString());
  }
  struct Exported {
    Tensor tensor;
    std::shared_ptr<DeviceMemory> memory;  // outlives even an explicit Free
    Managed managed{};
  };
  auto* exported = new Exported{tensor, tensor.buffer().memory()};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](Managed* self) {
    delete static_cast<Exported*>(self->manager_ctx);
  };
  // The offset goes into the pointer, since several frameworks ignore byte_offset.
  exported->managed.dl_tensor = {tensor.data(),
                                 {kDLCPU, 0},
                                 static_cast<int>(tensor.rank()),
                                 std::bit_cast<DLDataType>(tensor.dtype()),
                                 const_cast<int64_t*>(tensor.shape().data()),
                                 const_cast<int64_t*>(tensor.strides().data()),
                                 0};
  return &exported->managed;
}

template <class Managed>
std::shared_ptr<void> OwnDLPack(Managed* managed) {
  return {managed, [](Managed* self) {
            if (self->deleter != nullptr) self->deleter(self);
          }};
}

inline Result<Tensor> ImportDLPack(const Device& cpu, const DLTensor& source, bool read_only,
                                   std::shared_ptr<void> owner) {
  if (const auto device = std::bit_cast<DeviceId>(source.device); device.type != DeviceType::kCpu) {
    return Fail(Code::kUnimplemented, "the DLPack tensor is on {}, not in host memory",
                device.ToString());
  }
  if (source.ndim < 0 || (source.ndim > 0 && source.shape == nullptr)) {
    return Fail(Code::kInvalidArgument, "the DLPack tensor has no shape");
  }
  Tensor::Layout layout{std::bit_cast<DType>(source.dtype),
                        Shape(source.shape, source.shape + source.ndim)};
  if (source.strides != nullptr)
    layout.strides.assign(source.strides, source.strides + source.ndim);
  const Footprint footprint = FERRY_TRY(Footprint::Of(layout));
  layout.byte_offset = footprint.before;
  layout.read_only = read_only;
  MutableBytes memory;
  if (footprint.after > 0) {
    if (source.data == nullptr)
      return Fail(Code::kInvalidArgument, "the DLPack tensor has no data");
    memory = {static_cast<std::byte*>(source.data) + source.byte_offset - footprint.before,
              static_cast<size_t>(footprint.before + footprint.after)};
  }
  return Tensor::Over(FERRY_TRY(cpu.Wrap(memory, std::move(owner))), std::move(layout));
}

}  // namespace internal

// The caller calls the deleter once.
inline Result<DLManagedTensor*> ToDLPack(const Tensor& tensor) {
  if (tensor && tensor.is_read_only()) {
    return Fail(Code::kFailedPrecondition,
                "an unversioned DLPack tensor cannot be marked read-only");
  }
  return internal::ExportDLPack<DLManagedTensor>(tensor);
}

// Takes ownership of `managed`, even when it fails. `cpu` is a CpuDevice.
inline Result<Tensor> FromDLPack(const Device& cpu, DLManagedTensor* managed) {
  if (managed == nullptr) return Fail(Code::kInvalidArgument, "the DLPack tensor is null");
  return internal::ImportDLPack(cpu, managed->dl_tensor, false, internal::OwnDLPack(managed));
}

#ifdef DLPACK_MAJOR_VERSION
inline Result<DLManagedTensorVersioned*> ToDLPackVersioned(const Tensor& tensor) {
  auto* managed = FERRY_TRY(internal::ExportDLPack<DLManagedTensorVersioned>(tensor));
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = tensor.is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

inline Result<Tensor> FromDLPack(const Device& cpu, DLManagedTensorVersioned* managed) {
  if (managed == nullptr) return Fail(Code::kInvalidArgument, "the DLPack tensor is null");
  auto owner = internal::OwnDLPack(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    return Fail(Code::kUnimplemented, "the tensor is of DLPack version {}, not {}",
                managed->version.major, DLPACK_MAJOR_VERSION);
  }
#ifdef DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED
  if ((managed->flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) != 0) {
    return Fail(Code::kUnimplemented,
                "the DLPack tensor pads its sub-byte elements; Ferry packs them");
  }
#endif
  const bool read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return internal::ImportDLPack(cpu, managed->dl_tensor, read_only, std::move(owner));
}
#endif

}  // namespace ferry
