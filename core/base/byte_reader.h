#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ferry/bytes.h"

namespace ferry {

static_assert(std::endian::native == std::endian::little, "the wire is little-endian");

// Reads unaligned fields from a span. A read past the end yields zeros or nothing, and is
// remembered, so that a decoder checks once.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes) : rest_(bytes) {}

  template <class T>
    requires std::is_trivially_copyable_v<T>
  T Read() {
    T value{};
    if (const Bytes field = Take(sizeof(T)); !field.empty()) {
      std::memcpy(&value, field.data(), sizeof(T));
    }
    return value;
  }

  Bytes Take(uint64_t count) {
    if (count > rest_.size()) [[unlikely]] {
      overran_ = true;
      rest_ = {};
      return {};
    }
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  // A u64 length, then that many bytes.
  Bytes TakeBlob() { return Take(Read<uint64_t>()); }

  size_t remaining() const { return rest_.size(); }
  bool overran() const { return overran_; }

 private:
  Bytes rest_;
  bool overran_ = false;
};

}  // namespace ferry
