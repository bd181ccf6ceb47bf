#include "ferry/choppy_os.h"

#include <algorithm>

#include "ferry/forwarding_os.h"
#include "ferry/pattern.h"

namespace ferry {
namespace {

using os::Fd;
using os::SysResult;

class Dice {
 public:
  bool Interrupts() { return Roll() % 4 == 0; }

  template <class Span, class Call>
  SysResult<size_t> Chop(Span bytes, Call call) {
    if (Interrupts()) return tl::unexpected(std::errc::interrupted);
    return call(bytes.first(std::min<size_t>(bytes.size(), 1 + (Roll() % 7))));
  }

 private:
  uint64_t Roll() {
    return PatternWord(/*seed=*/0, rolls_.fetch_add(1, std::memory_order_relaxed)) >> 8;
  }

  std::atomic<uint64_t> rolls_ = 0;
};

Bytes FirstPiece(std::span<const Bytes> pieces) {
  return *std::ranges::find_if_not(pieces, &Bytes::empty);
}

class ChoppyDescriptors final : public os::ForwardingDescriptors {
 public:
  using ForwardingDescriptors::ForwardingDescriptors;

  SysResult<size_t> Read(Fd fd, MutableBytes into) override {
    return dice_.Chop(into,
                      [&](MutableBytes part) { return ForwardingDescriptors::Read(fd, part); });
  }
  SysResult<size_t> Write(Fd fd, std::span<const Bytes> from) override {
    // An eventfd takes its eight bytes whole or not at all.
    if (Stat(fd).value_or(os::FileInfo()).kind != os::FileKind::kPipe)
      return ForwardingDescriptors::Write(fd, from);
    return dice_.Chop(FirstPiece(from),
                      [&](Bytes part) { return ForwardingDescriptors::Write(fd, {&part, 1}); });
  }
  SysResult<size_t> Lend(Fd pipe, Bytes from) override {
    return dice_.Chop(from, [&](Bytes part) { return ForwardingDescriptors::Lend(pipe, part); });
  }
  SysResult<int> Poll(std::span<os::PollEntry> entries, Deadline deadline) override {
    if (dice_.Interrupts()) return tl::unexpected(std::errc::interrupted);
    return ForwardingDescriptors::Poll(entries, deadline);
  }

 private:
  Dice dice_;
};

class ChoppySockets final : public os::ForwardingSockets {
 public:
  using ForwardingSockets::ForwardingSockets;

  SysResult<size_t> Send(Fd socket, std::span<const Bytes> from) override {
    return dice_.Chop(FirstPiece(from),
                      [&](Bytes part) { return ForwardingSockets::Send(socket, {&part, 1}); });
  }
  SysResult<size_t> Receive(Fd socket, MutableBytes into) override {
    return dice_.Chop(into,
                      [&](MutableBytes part) { return ForwardingSockets::Receive(socket, part); });
  }
  SysResult<Fd> Accept(Fd socket) override {
    if (dice_.Interrupts()) return tl::unexpected(std::errc::interrupted);
    return ForwardingSockets::Accept(socket);
  }

 private:
  Dice dice_;
};

struct ChoppyOs : Os {
  explicit ChoppyOs(const Os& inner)
      : Os(inner), choppy_descriptors(*inner.descriptors), choppy_sockets(*inner.sockets) {
    descriptors = &choppy_descriptors;
    sockets = &choppy_sockets;
  }

  ChoppyDescriptors choppy_descriptors;
  ChoppySockets choppy_sockets;
};

}  // namespace

std::shared_ptr<const Os> MakeChoppyOs(const Os& inner) {
  return std::make_shared<ChoppyOs>(inner);
}

}  // namespace ferry
