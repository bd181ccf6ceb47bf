// Time. Calls that users make take a timeout; the seams beneath them take a deadline.
#pragma once

#include <chrono>

namespace ferry {

using Duration = std::chrono::nanoseconds;

// A point on the monotonic Clock of an Os.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using Deadline = Instant;

inline constexpr Duration kForever = Duration::max();
inline constexpr Duration kDefaultTimeout = std::chrono::minutes(10);

inline constexpr Deadline kNever = Deadline::max();
// Already past: do what can be done at once.
inline constexpr Deadline kNoWait = Deadline();

}  // namespace ferry
