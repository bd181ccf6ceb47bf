// Test data in which no eight-byte word repeats, so a misplaced or stale block cannot pass for
// right.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/bytes.h"

namespace ferry {

// Distinct for every seed below 2^24 and index below 2^40.
constexpr uint64_t PatternWord(uint64_t seed, uint64_t index) {
  const uint64_t spread = ((seed << 40) + index + 1) * 0x9e3779b97f4a7c15;
  return spread ^ (spread >> 29);
}

void FillPattern(MutableBytes bytes, uint64_t seed);
std::vector<std::byte> MakePattern(size_t size, uint64_t seed);
// The offset of the first byte that FillPattern would not have written.
std::optional<size_t> FindPatternMismatch(Bytes bytes, uint64_t seed);

}  // namespace ferry
