// Buffered reading from a channel, and gathered writing to one.
#pragma once

#include "base/byte_writer.h"
#include "base/heap_block.h"
#include "ferry/channel.h"

namespace ferry {

// The error for a stream that ends after `got` of `wanted` bytes. With none, the close was orderly.
Failure EndOfStream(uint64_t got, uint64_t wanted);

// Reads ahead, so that small frames cost one system call between them. It takes memory only as
// bytes arrive, however many are asked for. After a timeout, any call can be made again.
class InputBuffer {
 public:
  static constexpr size_t kUsualBytes = 64 << 10;

  explicit InputBuffer(Channel& channel) : channel_(channel) {}

  // Valid until the next call that reads.
  Bytes buffered() const { return {block_.data() + begin_, end_ - begin_}; }
  void Consume(size_t count) { begin_ += count; }

  // Reads until `count` bytes are buffered, and at most `ahead` more.
  Status Fill(uint64_t count, Deadline deadline, size_t ahead = SIZE_MAX) {
    return end_ - begin_ >= count ? Status() : ReadUntil(count, deadline, ahead);
  }

  // Moves some of the `remaining` bytes of a payload to `into`, or with null drops them, and says
  // how many. A long payload goes there straight from the channel.
  Result<size_t> ReadPayload(std::byte* into, uint64_t remaining, Deadline deadline);

  // If the buffer has grown for one large frame, hands over its memory, so that views of consumed
  // bytes can outlive it. Otherwise null.
  std::shared_ptr<const void> ReleaseIfLarge();

 private:
  Status ReadUntil(uint64_t count, Deadline deadline, size_t ahead);
  Status MakeRoom(uint64_t count);

  Channel& channel_;
  HeapBlock block_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

// One write of what `out` holds, which is not nothing. Returns how much went.
Result<size_t> WriteSome(Channel& channel, ByteWriter& out, Deadline deadline);
Status WriteAll(Channel& channel, ByteWriter& out, Deadline deadline);

}  // namespace ferry
