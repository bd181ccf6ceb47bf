#include "channel/trace_format.h"

#include "base/text.h"

namespace ferry {

std::string FormatTraceLine(Role sender, Bytes bytes, uint64_t microseconds) {
  return fmt::format("{} {} @{}\n", sender == Role::kClient ? 'C' : 'S', ToHex(bytes),
                     microseconds);
}

Result<std::optional<TraceRecord>> ParseTraceLine(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  line = Trim(line);
  if (line.starts_with(kTraceHeading)) {
    const std::string_view version = line.substr(kTraceHeading.size());
    if (ParseNumber<int>(version) != kTraceVersion) {
      return Fail(Code::kUnimplemented, "the trace is of version {}, and this program reads {}",
                  Quote(version), kTraceVersion);
    }
  }
  if (line.empty() || line.starts_with('#')) return std::nullopt;

  const auto [hex, time] = SplitAt(line.substr(1), '@');
  auto bytes = FromHex(Trim(hex));
  const auto microseconds = ParseNumber<uint64_t>(time.value_or(""));
  if ((line[0] != 'C' && line[0] != 'S') || !bytes || (time && !microseconds)) {
    return Fail(Code::kInvalidArgument,
                "expected C or S and then pairs of hexadecimal digits, got {}", Quote(line, 40));
  }
  return TraceRecord{line[0] == 'C' ? Role::kClient : Role::kServer, std::move(*bytes),
                     microseconds};
}

}  // namespace ferry
