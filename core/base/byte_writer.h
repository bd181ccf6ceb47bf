#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "base/heap_block.h"
#include "ferry/bytes.h"

namespace ferry {

// Bytes on their way out. Small fields are copied in; large ones are only referred to, and must
// stay as they are until they have been consumed.
class ByteWriter {
 public:
  static constexpr size_t kReferBytesMin = 16384;

  // The next bytes to send, for one gathered write.
  struct Batch {
    std::array<Bytes, 8> storage;
    size_t count = 0;
    bool last_is_lendable = false;

    std::span<const Bytes> pieces() const { return {storage.data(), count}; }
  };

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void Write(const T& value) {
    std::memcpy(Extend(sizeof(T)), &value, sizeof(T));
  }

  void Copy(Bytes bytes) {
    if (!bytes.empty()) std::memcpy(Extend(bytes.size()), bytes.data(), bytes.size());
  }

  // `lendable` says that the bytes will stay as they are until the peer has read them.
  void Refer(Bytes bytes, bool lendable = false);

  // Leaves room for a u64 that EndLength sets to the number of bytes written in between.
  struct LengthMark {
    size_t position;
    uint64_t size_after;
  };
  LengthMark BeginLength() {
    Write(uint64_t{0});
    return {owned_end_ - sizeof(uint64_t), size()};
  }
  void EndLength(LengthMark mark, uint64_t bytes_to_follow = 0) {
    const uint64_t length = size() - mark.size_after + bytes_to_follow;
    std::memcpy(owned_.data() + mark.position, &length, sizeof(length));
  }

  // Bytes not yet consumed.
  uint64_t size() const { return owned_end_ - owned_begin_ + referred_bytes_; }
  bool empty() const { return size() == 0; }
  uint64_t referred_bytes() const { return referred_bytes_; }

  // Takes its own copy of what it refers to between these two offsets. False if there is no memory.
  bool CopyReferred(uint64_t begin, uint64_t end);

  Batch Peek() const;
  void Consume(uint64_t count);
  // Consumes everything.
  std::string Flatten();

 private:
  struct Reference {
    size_t position;  // in owned_, where these bytes belong
    Bytes bytes;
    bool lendable;
    HeapBlock copy = {};
  };

  std::byte* Extend(size_t count) {
    if (count > owned_.size() - owned_end_) [[unlikely]]
      Grow(count);
    return owned_.data() + std::exchange(owned_end_, owned_end_ + count);
  }
  void Grow(size_t count);
  // Where the run of owned bytes that precedes reference `index` ends.
  size_t OwnedEndBefore(size_t index) const {
    return index < references_.size() ? references_[index].position : owned_end_;
  }

  HeapBlock owned_;
  size_t owned_begin_ = 0;
  size_t owned_end_ = 0;
  std::vector<Reference> references_;
  size_t next_reference_ = 0;
  uint64_t referred_bytes_ = 0;
};

}  // namespace ferry
