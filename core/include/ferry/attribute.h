// What can be asked about a device. The numbers are those of the wire.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

namespace ferry {

// An answer before it is given its type. std::monostate means "does not apply".
using AttributeValue = std::variant<std::monostate, int64_t, std::string>;

using Extent3 = std::array<int64_t, 3>;

template <class T>
struct Attribute {
  int32_t kind;
};

namespace attribute {
inline constexpr Attribute<bool> kExists{0};
inline constexpr Attribute<int64_t> kThreadsPerBlock{1};
inline constexpr Attribute<int64_t> kWarpSize{2};
inline constexpr Attribute<int64_t> kSharedBytesPerBlock{3};
inline constexpr Attribute<std::string> kComputeVersion{4};
inline constexpr Attribute<std::string> kName{5};
inline constexpr Attribute<int64_t> kClockKilohertz{6};
inline constexpr Attribute<int64_t> kMultiprocessors{7};
inline constexpr Attribute<Extent3> kBlockDimensions{8};
inline constexpr Attribute<int64_t> kRegistersPerBlock{9};
inline constexpr Attribute<std::string> kGcnArchitecture{10};
inline constexpr Attribute<int64_t> kApiVersion{11};
inline constexpr Attribute<std::string> kDriverVersion{12};
inline constexpr Attribute<int64_t> kL2CacheBytes{13};
inline constexpr Attribute<int64_t> kTotalBytes{14};
inline constexpr Attribute<int64_t> kFreeBytes{15};
inline constexpr Attribute<int64_t> kImagePitchAlignment{16};

// Indexed by kind.
inline constexpr auto kNames = std::to_array<std::string_view>(
    {"exists", "threads per block", "warp size", "shared bytes per block", "compute version",
     "name", "clock kHz", "multiprocessors", "block dimensions", "registers per block",
     "GCN architecture", "API version", "driver version", "L2 cache bytes", "total bytes",
     "free bytes", "image pitch alignment"});
}  // namespace attribute

}  // namespace ferry
