// Trace files. They are text: a first line that gives the format's version, then for each read or
// write `C` or `S` (the side that sent it), its bytes in hexadecimal, and optionally `@` and the
// microseconds since the start. Blank lines and those that start with `#` mean nothing.
#pragma once

#include <optional>
#include <string>

#include "ferry/channel.h"

namespace ferry {

inline constexpr std::string_view kTraceHeading = "# ferry trace, version ";
inline constexpr int kTraceVersion = 1;

struct TraceRecord {
  Role sender;
  std::string bytes;
  std::optional<uint64_t> microseconds;
};

std::string FormatTraceLine(Role sender, Bytes bytes, uint64_t microseconds);
// Nothing for a line that holds no record.
Result<std::optional<TraceRecord>> ParseTraceLine(std::string_view line);

}  // namespace ferry
