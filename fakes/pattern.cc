#include "ferry/pattern.h"

#include <cstring>

namespace ferry {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);

std::byte PatternByte(uint64_t seed, size_t offset) {
  return static_cast<std::byte>(PatternWord(seed, offset / kWordBytes) >>
                                (offset % kWordBytes * 8));
}

}  // namespace

void FillPattern(MutableBytes bytes, uint64_t seed) {
  size_t at = 0;
  for (; at + kWordBytes <= bytes.size(); at += kWordBytes) {
    const uint64_t word = PatternWord(seed, at / kWordBytes);
    std::memcpy(&bytes[at], &word, kWordBytes);
  }
  for (; at < bytes.size(); ++at) bytes[at] = PatternByte(seed, at);
}

std::vector<std::byte> MakePattern(size_t size, uint64_t seed) {
  std::vector<std::byte> bytes(size);
  FillPattern(bytes, seed);
  return bytes;
}

std::optional<size_t> FindPatternMismatch(Bytes bytes, uint64_t seed) {
  size_t at = 0;
  for (; at + kWordBytes <= bytes.size(); at += kWordBytes) {
    const uint64_t word = PatternWord(seed, at / kWordBytes);
    if (std::memcmp(&bytes[at], &word, kWordBytes) != 0) break;
  }
  for (; at < bytes.size(); ++at) {
    if (bytes[at] != PatternByte(seed, at)) return at;
  }
  return std::nullopt;
}

}  // namespace ferry
