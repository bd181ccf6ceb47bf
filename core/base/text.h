// Small helpers for reading what people type and for writing messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ferry/bytes.h"
#include "ferry/deadline.h"

namespace ferry {

// The whole of `text` as a number.
template <class T>
std::optional<T> ParseNumber(std::string_view text) {
  T number{};
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

struct Halves {
  std::string_view before;
  std::optional<std::string_view> after;  // absent when there is no separator
};
Halves SplitAt(std::string_view text, char separator);

std::string_view Trim(std::string_view text);
std::string Lowercase(std::string_view text);

// Someone else's text, in quotes, cut short, and with whatever could steer a terminal escaped.
std::string Quote(std::string_view text, size_t bytes_max = 200);
// The same escapes for a longer message, without the quotes. Line breaks stay, indented.
std::string Printable(std::string_view text);

std::string ToHex(Bytes bytes);
std::optional<std::string> FromHex(std::string_view hex);

// "512 B", "16 MiB"
std::string FormatBytes(uint64_t bytes);
// "250 ms", "2.5 s"
std::string FormatDuration(Duration duration);

}  // namespace ferry
