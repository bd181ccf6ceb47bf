#include "base/byte_writer.h"

#include <algorithm>
#include <new>

namespace ferry {

void ByteWriter::Refer(Bytes bytes, bool lendable) {
  if (bytes.size() < kReferBytesMin) {
    Copy(bytes);
    return;
  }
  references_.push_back({owned_end_, bytes, lendable});
  referred_bytes_ += bytes.size();
}

bool ByteWriter::CopyReferred(uint64_t begin, uint64_t end) {
  uint64_t referred_before = 0;
  for (Reference& reference : std::span(references_).subspan(next_reference_)) {
    const uint64_t offset = reference.position - owned_begin_ + referred_before;
    referred_before += reference.bytes.size();
    if (offset < begin || offset >= end) continue;
    if (!reference.copy.Resize(reference.bytes.size())) return false;
    std::ranges::copy(reference.bytes, reference.copy.data());
    reference.bytes = {reference.copy.data(), reference.copy.size()};
    reference.lendable = false;
  }
  return true;
}

void ByteWriter::Grow(size_t count) {
  if (!owned_.Resize(std::max<size_t>(2 * (owned_end_ + count), 1024))) throw std::bad_alloc();
}

ByteWriter::Batch ByteWriter::Peek() const {
  Batch batch;
  size_t begin = owned_begin_;
  for (size_t next = next_reference_; batch.count + 2 <= batch.storage.size(); ++next) {
    const size_t end = OwnedEndBefore(next);
    if (end > begin) batch.storage[batch.count++] = {owned_.data() + begin, end - begin};
    if (next == references_.size()) break;
    batch.storage[batch.count++] = references_[next].bytes;
    batch.last_is_lendable = references_[next].lendable;
    if (batch.last_is_lendable) break;
    begin = end;
  }
  return batch;
}

void ByteWriter::Consume(uint64_t count) {
  while (true) {
    const auto owned = std::min<uint64_t>(count, OwnedEndBefore(next_reference_) - owned_begin_);
    owned_begin_ += owned;
    count -= owned;
    if (count == 0) break;
    Bytes& referred = references_[next_reference_].bytes;
    const auto taken = std::min<uint64_t>(count, referred.size());
    referred = referred.subspan(taken);
    referred_bytes_ -= taken;
    count -= taken;
    if (referred.empty()) ++next_reference_;
  }
  if (!empty()) return;
  constexpr size_t kKeptBytesMax = 1 << 20;
  if (owned_.size() > kKeptBytesMax) owned_ = {};
  owned_begin_ = owned_end_ = next_reference_ = 0;
  references_.clear();
}

std::string ByteWriter::Flatten() {
  std::string flat;
  while (!empty()) {
    const Bytes piece = Peek().storage[0];
    flat += AsText(piece);
    Consume(piece.size());
  }
  return flat;
}

}  // namespace ferry
