#include "base/text.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace ferry {

Halves SplitAt(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string Quote(std::string_view text, size_t bytes_max) {
  const std::string quoted = fmt::format("{:?}", text.substr(0, bytes_max));
  return text.size() > bytes_max ? quoted + "..." : quoted;
}

std::string Printable(std::string_view text) {
  constexpr size_t kBytesMax = 16384;
  std::string printable;
  std::optional<std::string_view> rest = Trim(text.substr(0, kBytesMax));
  while (rest) {
    const auto [line, after] = SplitAt(*rest, '\n');
    const std::string quoted = Quote(line, kBytesMax);
    for (size_t i = 1; i + 1 < quoted.size(); ++i) {
      if (quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\')) ++i;
      printable += quoted[i];
    }
    if (after) printable += "\n  ";
    rest = after;
  }
  return text.size() > kBytesMax ? printable + "..." : printable;
}

std::string ToHex(Bytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex(bytes.size() * 2, '0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    hex[2 * i] = kDigits[static_cast<size_t>(bytes[i]) >> 4];
    hex[(2 * i) + 1] = kDigits[static_cast<size_t>(bytes[i]) & 15];
  }
  return hex;
}

std::optional<std::string> FromHex(std::string_view hex) {
  if (hex.size() % 2 != 0) return std::nullopt;
  std::string bytes(hex.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* pair = &hex[2 * i];
    uint8_t byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

std::string FormatBytes(uint64_t bytes) {
  static constexpr auto kUnits = std::to_array({"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"});
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits[unit]);
}

std::string FormatDuration(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  return seconds < 1 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.6g} s", seconds);
}

}  // namespace ferry
