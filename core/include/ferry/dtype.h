// Element types and shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ferry/result.h"

namespace ferry {

// DLPack's type codes.
enum class TypeCode : uint8_t {
  kInt = 0,
  kUInt = 1,
  kFloat = 2,
  kHandle = 3,
  kBFloat = 4,
  kComplex = 5,
  kBool = 6,
  kFloat8E3M4 = 7,
  kFloat8E4M3 = 8,
  kFloat8E4M3B11Fnuz = 9,
  kFloat8E4M3Fn = 10,
  kFloat8E4M3Fnuz = 11,
  kFloat8E5M2 = 12,
  kFloat8E5M2Fnuz = 13,
  kFloat8E8M0Fnu = 14,
  kFloat6E2M3Fn = 15,
  kFloat6E3M2Fn = 16,
  kFloat4E2M1Fn = 17,
};

// Elements narrower than a byte are packed, the first in the lowest bits.
struct DType {
  TypeCode code = TypeCode::kUInt;
  uint8_t bits = 8;
  uint16_t lanes = 1;

  // Reads "float32", "int4", "bool", "bfloat16", "float8_e4m3fn", "uint8x4" and the like.
  static Result<DType> Parse(std::string_view text);

  template <class T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, std::byte>
  static constexpr DType Of() {
    const TypeCode code = std::is_same_v<T, bool>       ? TypeCode::kBool
                          : std::is_floating_point_v<T> ? TypeCode::kFloat
                          : std::is_signed_v<T>         ? TypeCode::kInt
                                                        : TypeCode::kUInt;
    return {code, static_cast<uint8_t>(sizeof(T) * 8), 1};
  }

  constexpr uint32_t element_bits() const { return uint32_t{bits} * lanes; }
  std::string ToString() const;
  bool operator==(const DType&) const = default;
};

using Shape = std::vector<int64_t>;

// "[3, 4]"
std::string ToString(std::span<const int64_t> shape);

// The size of a compact tensor. Fails on zero bits or lanes, a negative extent, or overflow.
Result<uint64_t> ByteSize(DType dtype, std::span<const int64_t> shape);

}  // namespace ferry
