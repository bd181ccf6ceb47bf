// Values that cross the wire as themselves. The rest cross as handles, each side in its own way.
#pragma once

#include "ferry/tensor.h"
#include "wire/item.h"

namespace ferry {

// Not for a pointer, a tensor, a function, a module or an object. Text and bytes are referred to.
inline Status PlainToItem(Dialect dialect, const Value& value, wire::Item& item) {
  item.kind = value.kind();
  int64_t integer = 0;
  switch (value.kind()) {
    case ValueKind::kBool:
      // Releases before v0.18 fail on a bool.
      if (dialect == Dialect::kLegacy) item.kind = ValueKind::kInt;
      [[fallthrough]];
    case ValueKind::kInt:
      if (!value.Read(integer))
        return Fail(Code::kOutOfRange, "{} does not fit in int64", value.Describe());
      item.bits = static_cast<uint64_t>(integer);
      break;
    case ValueKind::kFloat:
      item.bits = std::bit_cast<uint64_t>(*value.As<double>());
      break;
    case ValueKind::kDType:
      item = wire::Item::Type(wire::ToWire(dialect, *value.As<DType>()));
      break;
    case ValueKind::kDevice:
      item = wire::Item::Device(*value.As<DeviceId>());
      break;
    case ValueKind::kText:
      item.blob = AsBytes(*value.As<std::string_view>());
      break;
    case ValueKind::kBytes:
      item.blob = *value.As<Bytes>();
      break;
    default:
      break;
  }
  return {};
}

// Text and bytes are borrowed from the frame.
inline Value PlainFromItem(Dialect dialect, const wire::Item& item) {
  switch (item.kind) {
    case ValueKind::kBool:
      return item.bits != 0;
    case ValueKind::kInt:
      return item.integer();
    case ValueKind::kFloat:
      return std::bit_cast<double>(item.bits);
    case ValueKind::kDType:
      return wire::FromWire(dialect, item.dtype());
    case ValueKind::kDevice:
      return item.device();
    case ValueKind::kText:
    case ValueKind::kBytes:
      return Value::Share(item.kind, item.blob, nullptr);
    default:
      return {};
  }
}

inline bool IsPlain(ValueKind kind) {
  return kind != ValueKind::kPointer && kind < ValueKind::kTensor;
}

// A tensor has no strides on the wire.
inline Status CheckCanCross(const Tensor& tensor, const Limits& limits) {
  if (!tensor.is_contiguous()) {
    return Fail(Code::kInvalidArgument, "tensor {} is not contiguous, and the wire has no strides",
                tensor.ToString());
  }
  if (tensor.rank() <= limits.rank_max) return {};
  return Fail(Code::kInvalidArgument, "a tensor's rank of {} exceeds the limit of {}",
              tensor.rank(), limits.rank_max);
}

}  // namespace ferry
