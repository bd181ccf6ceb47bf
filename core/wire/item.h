// Values as they are on the wire, and lists of them.
#pragma once

#include <bit>
#include <vector>

#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "ferry/dialect.h"
#include "ferry/limits.h"
#include "ferry/value.h"

namespace ferry::wire {

// Describes compact memory of the server's.
struct TensorDescriptor {
  uint64_t data = 0;
  DeviceId device;
  DType dtype;
  Bytes extents;  // i64 each, not aligned
  uint64_t byte_offset = 0;

  static Bytes ExtentsOf(std::span<const int64_t> shape) { return std::as_bytes(shape); }
  size_t rank() const { return extents.size() / sizeof(int64_t); }
  Shape shape() const;
};

// One value. Text, bytes and extents refer to the frame, or to the sender's memory.
struct Item {
  static constexpr int32_t kUsualCode = -1;

  static Item Int(int64_t value) {
    return {ValueKind::kInt, kUsualCode, static_cast<uint64_t>(value)};
  }
  static Item Handle(ValueKind kind, uint64_t handle) { return {kind, kUsualCode, handle}; }
  static Item Pointer(uint64_t handle) { return Handle(ValueKind::kPointer, handle); }
  static Item Device(DeviceId id) {
    return {ValueKind::kDevice, kUsualCode, std::bit_cast<uint64_t>(id)};
  }
  static Item Type(DType dtype) {
    return {ValueKind::kDType, kUsualCode, std::bit_cast<uint32_t>(dtype)};
  }
  static Item Blob(ValueKind kind, Bytes bytes) { return {kind, kUsualCode, 0, bytes}; }
  static Item Text(std::string_view text) { return Blob(ValueKind::kText, AsBytes(text)); }
  static Item Tensor(const TensorDescriptor& tensor) {
    return {ValueKind::kTensor, kUsualCode, 0, {}, tensor};
  }

  int64_t integer() const { return static_cast<int64_t>(bits); }
  DeviceId device() const { return std::bit_cast<DeviceId>(bits); }
  DType dtype() const { return std::bit_cast<DType>(static_cast<uint32_t>(bits)); }
  std::string_view text() const { return AsText(blob); }

  ValueKind kind = ValueKind::kNone;
  // The type code as the peer spelled it, since ffi has several for text and for bytes.
  int32_t code = kUsualCode;
  uint64_t bits = 0;  // the whole payload, if it has eight bytes or fewer
  Bytes blob = {};
  TensorDescriptor tensor = {};
};

// The plain type code of a kind.
int32_t TypeCodeOf(Dialect dialect, ValueKind kind);

// The first value of a call's reply names the kind of the result. These are the tags that every
// release of a dialect accepts.
int64_t ResultTagOf(Dialect dialect, ValueKind kind);

struct CallResult {
  ValueKind kind;
  const Item* value;
  // The reference that the reply hands over, to be freed once; zero if there is none.
  uint64_t handle;
};
Result<CallResult> ReadCallResult(Dialect dialect, std::span<const Item> reply);

// The second value of a legacy FreeHandle.
int64_t LegacyFreeCodeOf(ValueKind kind);

// Legacy numbers bool and the small floats in its own way.
DType ToWire(Dialect dialect, DType dtype);
DType FromWire(Dialect dialect, DType dtype);
// How much memory a peer expects for a descriptor: legacy does not pack small elements.
Result<uint64_t> ByteSizeOf(Dialect dialect, const TensorDescriptor& tensor);

void EncodeTensor(const TensorDescriptor& tensor, ByteWriter& out);
// Large text and bytes are referred to, not copied.
void EncodeList(Dialect dialect, std::span<const Item> items, ByteWriter& out);

// On success, the caller still checks whether the reader overran.
Status DecodeTensor(ByteReader& in, const Limits& limits, TensorDescriptor& tensor);
Status DecodeList(Dialect dialect, ByteReader& in, const Limits& limits, std::vector<Item>& items);

}  // namespace ferry::wire
