#pragma once

#include <cstdint>
#include <string_view>

namespace ferry {

// The two encodings of values on Apache TVM's wire: ffi from v0.21, legacy before it.
enum class Dialect : uint8_t { kFfi, kLegacy };

constexpr std::string_view DialectName(Dialect dialect) {
  return dialect == Dialect::kFfi ? "ffi" : "legacy";
}

}  // namespace ferry
