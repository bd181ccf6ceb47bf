#include "ferry/tensor.h"

#include <algorithm>
#include <numeric>

#include "ferry/os.h"
#include "runtime/strided_copy.h"

namespace ferry {
namespace {

// The strides of axes with one index, and of an empty tensor, say nothing.
bool IsCompact(const Tensor::Layout& layout) {
  if (layout.strides.empty() || std::ranges::count(layout.shape, 0) > 0) return true;
  int64_t expected = 1;
  for (size_t axis = layout.shape.size(); axis-- > 0; expected *= layout.shape[axis]) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != expected) return false;
  }
  return true;
}

Status CheckPresent(const Tensor& tensor) {
  return tensor ? Status() : Fail(Code::kFailedPrecondition, "the tensor is empty");
}

Status CheckWritable(const Tensor& tensor) {
  FERRY_TRY(CheckPresent(tensor));
  if (!tensor.is_read_only()) return {};
  return Fail(Code::kPermissionDenied, "tensor {} is read-only", tensor.ToString());
}

Result<Elements> HostElements(const Tensor& tensor, Bytes bytes) {
  FERRY_TRY(CheckPresent(tensor));
  if (bytes.size() != tensor.byte_size()) {
    return Fail(Code::kInvalidArgument, "tensor {} has {} bytes, but the host data has {}",
                tensor.ToString(), tensor.byte_size(), bytes.size());
  }
  return Elements{.host = const_cast<std::byte*>(bytes.data()),
                  .strides = CompactStrides(tensor.shape())};
}

Elements ElementsOf(const Tensor& tensor) {
  return {.buffer = tensor.buffer(), .offset = tensor.byte_offset(), .strides = tensor.strides()};
}

Status Copy(const Tensor& like, Elements from, Elements to, Duration timeout) {
  const Os& os = like.device().os();
  return CopyElements(os, like.dtype(), like.shape(), std::move(from), std::move(to),
                      os.clock->After(timeout));
}

}  // namespace

Result<Footprint> Footprint::Of(const Tensor::Layout& layout) {
  const uint64_t compact_bytes = FERRY_TRY(ByteSize(layout.dtype, layout.shape));
  if (!layout.strides.empty() && layout.strides.size() != layout.shape.size()) {
    return Fail(Code::kInvalidArgument, "strides {} do not go with shape {}",
                ToString(layout.strides), ToString(layout.shape));
  }
  if (IsCompact(layout)) return Footprint{0, compact_bytes};
  if (layout.dtype.element_bits() % 8 != 0) {
    return Fail(Code::kInvalidArgument,
                "a tensor of {} must be compact: its elements are not whole bytes",
                layout.dtype.ToString());
  }
  const int64_t element_bytes = layout.dtype.element_bits() / 8;
  int64_t lowest = 0;
  int64_t highest = element_bytes;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    int64_t reach = 0;
    int64_t& end = layout.strides[axis] < 0 ? lowest : highest;
    if (__builtin_mul_overflow(layout.strides[axis], (layout.shape[axis] - 1) * element_bytes,
                               &reach) ||
        __builtin_add_overflow(end, reach, &end)) {
      return Fail(Code::kInvalidArgument, "strides {} are too large", ToString(layout.strides));
    }
  }
  return Footprint{0 - static_cast<uint64_t>(lowest), static_cast<uint64_t>(highest)};
}

Result<Tensor> Tensor::Over(Buffer buffer, Layout layout) {
  if (!buffer) return Fail(Code::kInvalidArgument, "the buffer is null");
  const Footprint footprint = FERRY_TRY(Footprint::Of(layout));
  if (layout.byte_offset < footprint.before || layout.byte_offset > buffer.size() ||
      footprint.after > buffer.size() - layout.byte_offset) {
    return Fail(Code::kOutOfRange, "{}{} at byte offset {} does not fit in a buffer of {} bytes",
                layout.dtype.ToString(), ferry::ToString(layout.shape), layout.byte_offset,
                buffer.size());
  }
  const bool contiguous = IsCompact(layout);
  if (contiguous) layout.strides = CompactStrides(layout.shape);
  const uint64_t byte_size = FERRY_TRY(ByteSize(layout.dtype, layout.shape));
  return Tensor(std::make_shared<const Impl>(
      Impl{std::move(buffer), std::move(layout), byte_size, contiguous}));
}

Result<Tensor> Tensor::Empty(const Device& device, DType dtype, Shape shape, Duration timeout) {
  Buffer buffer = device.Allocate(FERRY_TRY(ByteSize(dtype, shape)));
  FERRY_TRY(buffer.created().Wait(timeout));
  return Over(std::move(buffer), {dtype, std::move(shape)});
}

int64_t Tensor::element_count() const { return ElementCount(shape()); }

std::byte* Tensor::data() const {
  std::byte* host = buffer().host();
  return host != nullptr ? host + byte_offset() : nullptr;
}

std::string Tensor::ToString() const {
  if (!impl_) return "(empty)";
  return fmt::format("{}{} on {}", dtype().ToString(), ferry::ToString(shape()), device().name());
}

Result<Tensor> Tensor::View(DType dtype, Shape shape, uint64_t byte_offset) const {
  FERRY_TRY(CheckPresent(*this));
  if (!is_contiguous()) {
    return Fail(Code::kFailedPrecondition, "tensor {} is not contiguous, so it has no view",
                ToString());
  }
  const uint64_t bytes = FERRY_TRY(ByteSize(dtype, shape));
  if (byte_offset > byte_size() || bytes > byte_size() - byte_offset) {
    return Fail(Code::kOutOfRange, "a view of {} bytes at offset {} does not fit in tensor {}",
                bytes, byte_offset, ToString());
  }
  return Over(buffer(),
              {dtype, std::move(shape), {}, this->byte_offset() + byte_offset, is_read_only()});
}

Result<Tensor> Tensor::Slice(size_t axis, int64_t begin, int64_t end, int64_t step) const {
  FERRY_TRY(CheckPresent(*this));
  if (axis >= rank() || begin < 0 || begin > end || end > shape()[axis] || step < 1) {
    return Fail(Code::kOutOfRange, "tensor {} has no slice {}:{}:{} on axis {}", ToString(), begin,
                end, step, axis);
  }
  Layout layout = impl_->layout;
  const int64_t count = begin == end ? 0 : ((end - begin - 1) / step) + 1;
  layout.shape[axis] = count;
  if (ElementCount(layout.shape) > 0) {
    const int64_t skipped_bits = begin * layout.strides[axis] * dtype().element_bits();
    if (skipped_bits % 8 != 0) {
      return Fail(Code::kInvalidArgument, "a slice of tensor {} must start on a whole byte",
                  ToString());
    }
    layout.byte_offset += static_cast<uint64_t>(skipped_bits / 8);
    if (count > 1) layout.strides[axis] *= step;
  }
  return Over(buffer(), std::move(layout));
}

Result<Tensor> Tensor::Transpose(std::vector<size_t> axes) const {
  FERRY_TRY(CheckPresent(*this));
  std::vector<size_t> in_order(rank());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (axes.empty()) axes.assign(in_order.rbegin(), in_order.rend());
  if (!std::ranges::is_permutation(axes, in_order)) {
    return Fail(Code::kInvalidArgument, "transposing tensor {} needs each of its axes once",
                ToString());
  }
  Layout layout = impl_->layout;
  for (size_t axis = 0; axis < rank(); ++axis) {
    layout.shape[axis] = shape()[axes[axis]];
    layout.strides[axis] = strides()[axes[axis]];
  }
  return Over(buffer(), std::move(layout));
}

Status Tensor::CheckDType(DType host) const {
  FERRY_TRY(CheckPresent(*this));
  if (host == dtype()) return {};
  return Fail(Code::kInvalidArgument, "the host data is {}, but the tensor is {}", host.ToString(),
              ToString());
}

Status Tensor::CopyFromBytes(Bytes bytes, Duration timeout) const {
  FERRY_TRY(CheckWritable(*this));
  Elements host = FERRY_TRY(HostElements(*this, bytes));
  return Copy(*this, std::move(host), ElementsOf(*this), timeout);
}

Status Tensor::CopyToBytes(MutableBytes bytes, Duration timeout) const {
  Elements host = FERRY_TRY(HostElements(*this, bytes));
  return Copy(*this, ElementsOf(*this), std::move(host), timeout);
}

Status Tensor::CopyTo(const Tensor& target, Duration timeout) const {
  FERRY_TRY(CheckPresent(*this));
  FERRY_TRY(CheckWritable(target));
  if (dtype() != target.dtype() || shape() != target.shape()) {
    return Fail(Code::kInvalidArgument, "cannot copy tensor {} to tensor {}", ToString(),
                target.ToString());
  }
  return Copy(*this, ElementsOf(*this), ElementsOf(target), timeout);
}

Result<Tensor> Tensor::To(const Device& device, Duration timeout) const {
  FERRY_TRY(CheckPresent(*this));
  os::Clock& clock = *device.os().clock;
  const Deadline deadline = clock.After(timeout);
  Tensor copy = FERRY_TRY(Empty(device, dtype(), shape(), timeout));
  FERRY_TRY(CopyTo(copy, clock.Until(deadline)));
  return copy;
}

}  // namespace ferry
