// Copies between any two layouts, in host memory or on devices.
#pragma once

#include "ferry/device.h"
#include "ferry/dtype.h"

namespace ferry {

// One side of a copy: host memory, or else a buffer.
struct Elements {
  std::byte* host = nullptr;
  Buffer buffer = {};
  uint64_t offset = 0;  // of the element at index zero
  Shape strides = {};   // in elements
};

Shape CompactStrides(const Shape& shape);
int64_t ElementCount(const Shape& shape);

// Both sides have been checked to hold `shape`. Unless they overlap, at most a few MiB are held on
// the way. Host memory is not touched once this has returned.
Status CopyElements(const Os& os, DType dtype, const Shape& shape, Elements from, Elements to,
                    Deadline deadline);

// The same for plain bytes, between buffers of any two devices.
Status CopyBytes(const BufferRange& from, const BufferRange& to, Deadline deadline);

}  // namespace ferry
