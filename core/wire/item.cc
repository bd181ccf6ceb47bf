#include "wire/item.h"

#include <algorithm>
#include <array>

namespace ferry::wire {
namespace {

using enum ValueKind;

// Indexed by ValueKind.
using Codes = std::array<int32_t, 13>;
constexpr Codes kFfiCodes = {0, 2, 1, 3, 4, 5, 6, 8, 9, 7, 68, 73, 115};
constexpr Codes kLegacyCodes = {4, 15, 0, 2, 3, 5, 6, 11, 12, 7, 10, 9, 8};

constexpr int32_t kLegacyUnsigned = 1;
constexpr int32_t kLegacyObjectMark = 9;
constexpr int32_t kLegacyOwnedTensor = 13;
constexpr int32_t kFfiSmallText = 11;
constexpr int32_t kFfiSmallBytes = 12;
constexpr int32_t kFfiFirstObject = 64;
constexpr int32_t kFfiBoxedText = 65;
constexpr int32_t kFfiBoxedBytes = 66;

const Codes& CodesOf(Dialect dialect) {
  return dialect == Dialect::kFfi ? kFfiCodes : kLegacyCodes;
}

// The other way round, with -1 for a code that is not among them.
using Kinds = std::array<int8_t, 128>;
constexpr Kinds Invert(const Codes& codes) {
  Kinds kinds{};
  kinds.fill(-1);
  for (size_t kind = 0; kind < codes.size(); ++kind) kinds[codes[kind]] = static_cast<int8_t>(kind);
  return kinds;
}

std::optional<ValueKind> KindOfPlainCode(Dialect dialect, int64_t code) {
  static constexpr std::array<Kinds, 2> kKinds = {Invert(kFfiCodes), Invert(kLegacyCodes)};
  const Kinds& kinds = kKinds[static_cast<size_t>(dialect)];
  if (code < 0 || code >= std::ssize(kinds) || kinds[code] < 0) return std::nullopt;
  return static_cast<ValueKind>(kinds[code]);
}

// A boxed ffi value says what it is in a second code.
bool IsBoxed(Dialect dialect, int32_t code) {
  return dialect == Dialect::kFfi &&
         (code == kFfiSmallText || code == kFfiSmallBytes ||
          (code >= kFfiFirstObject && code != TypeCodeOf(dialect, kFunction) &&
           code != TypeCodeOf(dialect, kModule)));
}

int32_t SpelledCode(Dialect dialect, const Item& item) {
  return item.code != Item::kUsualCode ? item.code : TypeCodeOf(dialect, item.kind);
}

void EncodePayload(Dialect dialect, const Item& item, ByteWriter& out) {
  switch (item.kind) {
    case kNone:
      return;
    case kTensor:
      EncodeTensor(item.tensor, out);
      return;
    case kText:
    case kBytes:
      if (IsBoxed(dialect, item.code))
        out.Write(item.kind == kText ? kFfiBoxedText : kFfiBoxedBytes);
      out.Write<uint64_t>(item.blob.size());
      out.Refer(item.blob);
      return;
    case kObject:
      out.Write(dialect == Dialect::kFfi ? TypeCodeOf(dialect, kObject) : kLegacyObjectMark);
      [[fallthrough]];
    default:
      out.Write(item.bits);
  }
}

// Reads the second code, where there is one.
Status DecodeKind(Dialect dialect, ByteReader& in, Item& item) {
  std::optional<ValueKind> kind = KindOfPlainCode(dialect, item.code);
  if (dialect == Dialect::kLegacy && item.code == kLegacyUnsigned) kind = kInt;
  if (kind == kObject || IsBoxed(dialect, item.code)) {
    const auto inner = in.Read<int32_t>();
    const bool ffi = dialect == Dialect::kFfi;
    if (ffi && (inner == kFfiBoxedText || inner == kFfiBoxedBytes)) {
      kind = inner == kFfiBoxedText ? kText : kBytes;
    } else if (inner == (ffi ? TypeCodeOf(dialect, kObject) : kLegacyObjectMark) || in.overran()) {
      kind = kObject;
    } else {
      return Fail(Code::kInvalidArgument, "unknown type code {} inside one of {}", inner,
                  item.code);
    }
  }
  if (!kind) return Fail(Code::kInvalidArgument, "unknown type code {}", item.code);
  item.kind = *kind;
  return {};
}

// Pairs of legacy and DLPack codes.
constexpr auto kLegacyFloats = std::to_array<std::pair<uint8_t, TypeCode>>(
    {{6, TypeCode::kFloat8E4M3Fn}, {7, TypeCode::kFloat8E5M2}, {8, TypeCode::kFloat4E2M1Fn}});
constexpr DType kOldBool{TypeCode::kUInt, 1, 1};

}  // namespace

Shape TensorDescriptor::shape() const {
  Shape shape(rank());
  std::ranges::copy(extents, std::as_writable_bytes(std::span(shape)).begin());
  return shape;
}

int32_t TypeCodeOf(Dialect dialect, ValueKind kind) {
  return CodesOf(dialect)[static_cast<size_t>(kind)];
}

int64_t ResultTagOf(Dialect dialect, ValueKind kind) {
  if (dialect == Dialect::kFfi) {
    if (kind == kText) return kFfiBoxedText;
    if (kind == kBytes) return kFfiBoxedBytes;
    if (kind == kObject) return kFfiFirstObject;
  }
  return TypeCodeOf(dialect, kind);
}

Result<CallResult> ReadCallResult(Dialect dialect, std::span<const Item> reply) {
  const bool has_owner = reply.size() == 3 && reply[1].kind == kTensor;
  if ((reply.size() != 2 && !has_owner) || reply[0].kind != kInt || reply[1].kind >= kFunction) {
    return Fail(Code::kDataLoss, "the reply does not have the form of a result");
  }
  const Item& value = reply[1];
  if (value.kind != kPointer) return CallResult{value.kind, &value, has_owner ? reply[2].bits : 0};
  // Only the tag says what a pointer stands for. In ffi, each type of object has a tag of its own.
  const int64_t tag = reply[0].integer();
  const bool is_ffi_object = dialect == Dialect::kFfi && tag >= kFfiFirstObject;
  const ValueKind kind = KindOfPlainCode(dialect, tag).value_or(is_ffi_object ? kObject : kPointer);
  if (kind < kFunction) return CallResult{kPointer, &value, 0};
  return CallResult{value.bits != 0 ? kind : kNone, &value, value.bits};
}

int64_t LegacyFreeCodeOf(ValueKind kind) {
  return kind == kTensor ? kLegacyOwnedTensor : TypeCodeOf(Dialect::kLegacy, kind);
}

DType ToWire(Dialect dialect, DType dtype) {
  if (dialect == Dialect::kFfi) return dtype;
  if (dtype == DType::Of<bool>()) return kOldBool;
  for (const auto& [legacy, code] : kLegacyFloats) {
    if (dtype.code == code) return {static_cast<TypeCode>(legacy), dtype.bits, dtype.lanes};
  }
  return dtype;
}

DType FromWire(Dialect dialect, DType dtype) {
  if (dialect == Dialect::kFfi) return dtype;
  if (dtype == kOldBool) return DType::Of<bool>();
  for (const auto& [legacy, code] : kLegacyFloats) {
    if (dtype.code == static_cast<TypeCode>(legacy)) return {code, dtype.bits, dtype.lanes};
  }
  return dtype;
}

Result<uint64_t> ByteSizeOf(Dialect dialect, const TensorDescriptor& tensor) {
  Shape shape = tensor.shape();
  const uint64_t packed = FERRY_TRY(ByteSize(tensor.dtype, shape));
  // Up to v0.25, ffi too gives the old bool a byte for each element.
  if (dialect == Dialect::kFfi && tensor.dtype != kOldBool) return packed;
  shape.push_back((tensor.dtype.element_bits() + 7) / 8);
  return ByteSize(DType::Of<std::byte>(), shape);
}

void EncodeTensor(const TensorDescriptor& tensor, ByteWriter& out) {
  out.Write(tensor.data);
  out.Write(tensor.device);
  out.Write(static_cast<int32_t>(tensor.rank()));
  out.Write(tensor.dtype);
  out.Copy(tensor.extents);
  out.Write(tensor.byte_offset);
}

void EncodeList(Dialect dialect, std::span<const Item> items, ByteWriter& out) {
  out.Write(static_cast<int32_t>(items.size()));
  if (dialect == Dialect::kLegacy) {
    for (const Item& item : items) out.Write(SpelledCode(dialect, item));
  }
  for (const Item& item : items) {
    if (dialect == Dialect::kFfi) out.Write(SpelledCode(dialect, item));
    EncodePayload(dialect, item, out);
  }
}

Status DecodeTensor(ByteReader& in, const Limits& limits, TensorDescriptor& tensor) {
  tensor.data = in.Read<uint64_t>();
  tensor.device = in.Read<DeviceId>();
  const auto rank = in.Read<int32_t>();
  if (rank < 0 || std::cmp_greater(rank, limits.rank_max)) {
    return Fail(Code::kInvalidArgument, "a tensor's rank is {}; it must be from 0 to {}", rank,
                limits.rank_max);
  }
  tensor.dtype = in.Read<DType>();
  tensor.extents = in.Take(static_cast<uint64_t>(rank) * sizeof(int64_t));
  tensor.byte_offset = in.Read<uint64_t>();
  return {};
}

Status DecodeList(Dialect dialect, ByteReader& in, const Limits& limits, std::vector<Item>& items) {
  const auto count = in.Read<int32_t>();
  if (count < 0 || std::cmp_greater(count, limits.arguments_max)) {
    return Fail(Code::kInvalidArgument, "the argument count is {}; it must be from 0 to {}", count,
                limits.arguments_max);
  }
  ByteReader legacy_codes(
      in.Take(dialect == Dialect::kLegacy ? static_cast<uint64_t>(count) * 4 : 0));
  ByteReader& codes = dialect == Dialect::kLegacy ? legacy_codes : in;
  for (int32_t i = 0; i < count && !in.overran(); ++i) {
    Item& item = items.emplace_back();
    item.code = codes.Read<int32_t>();
    // Most values are numbers, which need no second look.
    if (item.code == TypeCodeOf(dialect, kInt)) {
      item.kind = kInt;
    } else {
      FERRY_TRY(DecodeKind(dialect, in, item));
    }
    if (item.kind == kTensor) {
      FERRY_TRY(DecodeTensor(in, limits, item.tensor));
    } else if (item.kind == kText || item.kind == kBytes) {
      item.blob = in.TakeBlob();
    } else if (item.kind != kNone) {
      item.bits = in.Read<uint64_t>();
    }
  }
  return {};
}

}  // namespace ferry::wire
