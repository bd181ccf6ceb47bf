#include "channel/stream.h"

#include <algorithm>
#include <cstring>

namespace ferry {

Failure EndOfStream(uint64_t got, uint64_t wanted) {
  if (got == 0) return Fail(Code::kUnavailable, "the peer closed the connection");
  return Fail(Code::kDataLoss,
              "truncated: the stream ended inside a frame, at least {} bytes short", wanted - got);
}

Status InputBuffer::ReadUntil(uint64_t count, Deadline deadline, size_t ahead) {
  while (end_ - begin_ < count) {
    FERRY_TRY(MakeRoom(count));
    // MakeRoom has moved what is held to the front.
    const size_t limit = count < block_.size() && block_.size() - count > ahead
                             ? static_cast<size_t>(count) + ahead
                             : block_.size();
    const size_t got = FERRY_TRY(channel_.Read({block_.data() + end_, limit - end_}, deadline));
    if (got == 0) return EndOfStream(end_ - begin_, count);
    end_ += got;
  }
  return {};
}

Status InputBuffer::MakeRoom(uint64_t count) {
  const size_t held = end_ - begin_;
  if (begin_ > 0) {
    std::memmove(block_.data(), block_.data() + begin_, held);
    begin_ = 0;
    end_ = held;
  }
  // A large block never reaches past its frame, and is kept only for another such frame.
  const uint64_t needed = std::max<uint64_t>(count, kUsualBytes);
  const uint64_t earned = std::max<uint64_t>({block_.size(), uint64_t{2} * held, kUsualBytes});
  if (held < block_.size() && block_.size() <= needed) return {};
  const uint64_t size = std::min(needed, earned);
  if (size > PTRDIFF_MAX || !block_.Resize(static_cast<size_t>(size))) {
    return Fail(Code::kResourceExhausted, "no memory for a frame of {} bytes", count);
  }
  return {};
}

Result<size_t> InputBuffer::ReadPayload(std::byte* into, uint64_t remaining, Deadline deadline) {
  const auto truncated = [&] { return EndOfStream(1, remaining + 1); };
  if (begin_ == end_ && into != nullptr && remaining >= kUsualBytes / 4) {
    const size_t got = FERRY_TRY(channel_.Read({into, static_cast<size_t>(remaining)}, deadline));
    if (got == 0) return truncated();
    return got;
  }
  if (Status filled = Fill(1, deadline); !filled) {
    return filled.error().code == Code::kUnavailable ? truncated() : Failure(filled.error());
  }
  const auto count = static_cast<size_t>(std::min<uint64_t>(remaining, end_ - begin_));
  if (into != nullptr) std::memcpy(into, block_.data() + begin_, count);
  Consume(count);
  return count;
}

std::shared_ptr<const void> InputBuffer::ReleaseIfLarge() {
  if (block_.size() <= kUsualBytes || begin_ != end_) return nullptr;
  begin_ = end_ = 0;
  return std::make_shared<HeapBlock>(std::move(block_));
}

Result<size_t> WriteSome(Channel& channel, ByteWriter& out, Deadline deadline) {
  const ByteWriter::Batch batch = out.Peek();
  const size_t count = FERRY_TRY(batch.last_is_lendable ? channel.Lend(batch.pieces(), deadline)
                                                        : channel.Write(batch.pieces(), deadline));
  out.Consume(count);
  return count;
}

Status WriteAll(Channel& channel, ByteWriter& out, Deadline deadline) {
  while (!out.empty()) FERRY_TRY(WriteSome(channel, out, deadline));
  return {};
}

}  // namespace ferry
