#include "ferry/dtype.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/text.h"

namespace ferry {
namespace {

struct Family {
  std::string_view name;
  TypeCode code;
  uint8_t bits;       // when the text gives none
  bool spells_width;  // "int32", as against "bool"
};

constexpr auto kFamilies = std::to_array<Family>({
    {"int", TypeCode::kInt, 32, true},
    {"uint", TypeCode::kUInt, 32, true},
    {"float", TypeCode::kFloat, 32, true},
    {"bfloat", TypeCode::kBFloat, 16, true},
    {"complex", TypeCode::kComplex, 64, true},
    {"handle", TypeCode::kHandle, 64, false},
    {"bool", TypeCode::kBool, 8, false},
    {"float8_e3m4", TypeCode::kFloat8E3M4, 8, false},
    {"float8_e4m3", TypeCode::kFloat8E4M3, 8, false},
    {"float8_e4m3b11fnuz", TypeCode::kFloat8E4M3B11Fnuz, 8, false},
    {"float8_e4m3fn", TypeCode::kFloat8E4M3Fn, 8, false},
    {"float8_e4m3fnuz", TypeCode::kFloat8E4M3Fnuz, 8, false},
    {"float8_e5m2", TypeCode::kFloat8E5M2, 8, false},
    {"float8_e5m2fnuz", TypeCode::kFloat8E5M2Fnuz, 8, false},
    {"float8_e8m0fnu", TypeCode::kFloat8E8M0Fnu, 8, false},
    {"float6_e2m3fn", TypeCode::kFloat6E2M3Fn, 6, false},
    {"float6_e3m2fn", TypeCode::kFloat6E3M2Fn, 6, false},
    {"float4_e2m1fn", TypeCode::kFloat4E2M1Fn, 4, false},
});

// Reads what follows the family's name: a width, then "x" and the lanes.
std::optional<DType> ParseSuffix(const Family& family, std::string_view suffix) {
  const size_t cross = suffix.find('x');
  const std::string_view width = suffix.substr(0, cross);
  if (!width.empty() && !family.spells_width) return std::nullopt;
  const auto bits = width.empty() ? family.bits : ParseNumber<uint8_t>(width).value_or(0);
  const auto lanes = cross == std::string_view::npos
                         ? uint16_t{1}
                         : ParseNumber<uint16_t>(suffix.substr(cross + 1)).value_or(0);
  if (bits == 0 || lanes == 0) return std::nullopt;
  return DType{family.code, bits, lanes};
}

}  // namespace

Result<DType> DType::Parse(std::string_view text) {
  const std::string name = Lowercase(Trim(text));
  for (const Family& family : kFamilies) {
    if (!name.starts_with(family.name)) continue;
    if (auto dtype = ParseSuffix(family, name.substr(family.name.size()))) return *dtype;
  }
  return Fail(Code::kInvalidArgument,
              "{} is not a dtype; expected a name such as float32, int4, bool or float8_e4m3fn",
              Quote(text));
}

std::string DType::ToString() const {
  const auto* family = std::ranges::find(kFamilies, code, &Family::code);
  std::string text;
  if (family == kFamilies.end()) {
    text = fmt::format("custom[{}]{}", static_cast<int>(code), bits);
  } else if (family->spells_width || bits != family->bits) {
    text = fmt::format("{}{}", family->name, bits);
  } else {
    text = family->name;
  }
  return lanes == 1 ? text : fmt::format("{}x{}", text, lanes);
}

std::string ToString(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return fmt::format("[{}]", text);
}

Result<uint64_t> ByteSize(DType dtype, std::span<const int64_t> shape) {
  if (dtype.element_bits() == 0) {
    return Fail(Code::kInvalidArgument, "dtype {} has zero bits or lanes", dtype.ToString());
  }
  // Zero extents count as one at first, so that the strides of an empty tensor fit too.
  int64_t bits = dtype.element_bits();
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      return Fail(Code::kInvalidArgument, "shape {} has a negative dimension", ToString(shape));
    }
    empty |= extent == 0;
    if (__builtin_mul_overflow(bits, std::max<int64_t>(extent, 1), &bits)) {
      return Fail(Code::kInvalidArgument, "shape {} is too large to address", ToString(shape));
    }
  }
  return empty ? 0 : (static_cast<uint64_t>(bits) + 7) / 8;
}

}  // namespace ferry
