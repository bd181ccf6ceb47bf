#pragma once

#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "ferry/device.h"
#include "ferry/dtype.h"
#include "ferry/value.h"

namespace ferry {

// A typed, strided window on a buffer, which it keeps alive. A shared handle whose layout never
// changes; the accessors are not for an empty one. Its copies block; for asynchronous ones use the
// Device on range().
class Tensor {
 public:
  static constexpr ValueKind kValueKind = ValueKind::kTensor;

  struct Layout {
    DType dtype;
    Shape shape;
    Shape strides = {};        // in elements, of any sign; empty for compact row-major
    uint64_t byte_offset = 0;  // of the element at index zero
    bool read_only = false;
  };

  struct Impl {
    Buffer buffer;
    Layout layout;
    uint64_t byte_size;
    bool contiguous;
  };

  Tensor() = default;
  explicit Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  // A new compact tensor.
  static Result<Tensor> Empty(const Device& device, DType dtype, Shape shape,
                              Duration timeout = kDefaultTimeout);
  // Fails unless every element lies inside the buffer. Elements that are not whole bytes must be
  // compact.
  static Result<Tensor> Over(Buffer buffer, Layout layout);
  // A compact tensor in the caller's memory, which must outlive it. `cpu` is a CpuDevice.
  template <class T>
  static Result<Tensor> Borrow(const Device& cpu, std::span<T> values, Shape shape) {
    using Plain = std::remove_const_t<T>;
    const std::span writable(const_cast<Plain*>(values.data()), values.size());
    return Over(FERRY_TRY(cpu.Wrap(std::as_writable_bytes(writable))),
                {DType::Of<Plain>(), std::move(shape), {}, 0, std::is_const_v<T>});
  }

  explicit operator bool() const { return impl_ != nullptr; }
  bool operator==(const Tensor&) const = default;

  Device device() const { return impl_->buffer.device(); }
  const Buffer& buffer() const { return impl_->buffer; }
  DType dtype() const { return impl_->layout.dtype; }
  const Shape& shape() const { return impl_->layout.shape; }
  // Always one for each axis.
  const Shape& strides() const { return impl_->layout.strides; }
  uint64_t byte_offset() const { return impl_->layout.byte_offset; }
  bool is_read_only() const { return impl_->layout.read_only; }
  size_t rank() const { return shape().size(); }
  int64_t element_count() const;
  // Of its elements, packed.
  uint64_t byte_size() const { return impl_->byte_size; }
  bool is_contiguous() const { return impl_->contiguous; }
  // Its part of the buffer, if it is contiguous.
  BufferRange range() const { return buffer().Slice(byte_offset(), byte_size()); }
  // The element at index zero, if this process can address it; otherwise null.
  std::byte* data() const;
  // "float32[2, 3] on cpu:0"
  std::string ToString() const;

  // Views share the buffer. This one is compact, and starts `byte_offset` into a contiguous tensor.
  Result<Tensor> View(DType dtype, Shape shape, uint64_t byte_offset = 0) const;
  // Every `step`th index from `begin` up to, but not including, `end`.
  Result<Tensor> Slice(size_t axis, int64_t begin, int64_t end, int64_t step = 1) const;
  // Axis i of the result is `axes[i]`. By default they are reversed.
  Result<Tensor> Transpose(std::vector<size_t> axes = {}) const;

  // Host data is compact and row-major, and has exactly this tensor's dtype and element count. No
  // copy changes a bit outside its destination's elements, and none touches host memory after its
  // timeout, though a remote destination may then still change.
  template <std::ranges::contiguous_range Range>
  Status CopyFrom(const Range& values, Duration timeout = kDefaultTimeout) const {
    FERRY_TRY(CheckDType(DType::Of<std::ranges::range_value_t<Range>>()));
    return CopyFromBytes(std::as_bytes(std::span(values)), timeout);
  }
  template <std::ranges::contiguous_range Range>
  Status CopyTo(Range&& values, Duration timeout = kDefaultTimeout) const {
    FERRY_TRY(CheckDType(DType::Of<std::ranges::range_value_t<Range>>()));
    return CopyToBytes(std::as_writable_bytes(std::span(values)), timeout);
  }
  template <class T>
  Result<std::vector<T>> ToVector(Duration timeout = kDefaultTimeout) const {
    FERRY_TRY(CheckDType(DType::Of<T>()));
    std::vector<T> values(static_cast<size_t>(element_count()));
    FERRY_TRY(CopyTo(values, timeout));
    return values;
  }
  // For dtypes that C++ has no type for. Only the size is checked.
  Status CopyFromBytes(Bytes bytes, Duration timeout = kDefaultTimeout) const;
  Status CopyToBytes(MutableBytes bytes, Duration timeout = kDefaultTimeout) const;

  // To a tensor of the same dtype and shape, on any device. The two may overlap.
  Status CopyTo(const Tensor& target, Duration timeout = kDefaultTimeout) const;
  // A new compact copy.
  Result<Tensor> To(const Device& device, Duration timeout = kDefaultTimeout) const;

  const std::shared_ptr<const Impl>& impl() const { return impl_; }

 private:
  Status CheckDType(DType host) const;

  std::shared_ptr<const Impl> impl_;
};

// The bytes that a layout touches, relative to the element at index zero.
struct Footprint {
  uint64_t before = 0;
  uint64_t after = 0;  // counts that element

  static Result<Footprint> Of(const Tensor::Layout& layout);
};

}  // namespace ferry
