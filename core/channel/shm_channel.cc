#include "channel/shm_channel.h"

#include <cstring>

#include "channel/blocking.h"

namespace ferry {
namespace {

constexpr uint32_t kRingBytes = ShmSegment::kRingBytes;
// A long copy is published in steps, so that the peer works on one while this side does the next.
constexpr uint32_t kStepBytes = 32 << 10;

class ShmChannel final : public Channel {
 public:
  ShmChannel(const Os& os, Role role, Mapping mapping, UniqueFd data_bell, UniqueFd room_bell,
             std::string peer)
      : os_(os),
        mapping_(std::move(mapping)),
        data_bell_(std::move(data_bell)),
        room_bell_(std::move(room_bell)),
        peer_(std::move(peer)),
        in_{role == Role::kServer ? segment().to_server : segment().to_client, Poller(os)},
        out_{role == Role::kServer ? segment().to_client : segment().to_server, Poller(os)} {}

  ShmSegment& segment() const { return *reinterpret_cast<ShmSegment*>(mapping_.bytes().data()); }

  Result<size_t> Read(MutableBytes into, Deadline deadline) override {
    const auto has_data = [this] {
      // Fetches the bytes together with the news of them, not after it.
      __builtin_prefetch(in_.here());
      in_.available = in_.ring.written.load() - in_.position;
      return in_.available > 0;
    };
    if (!FERRY_TRY(Await(in_, in_.ring.reader_sleeps, data_bell_, deadline, has_data))) return 0;
    size_t done = 0;
    do {
      const uint32_t count = in_.NextStep(into.size() - done);
      std::memcpy(into.data() + done, in_.here(), count);
      in_.Advance(count);
      done += count;
      // The writer runs out of room only with most of a ring unread, so small reads need not tell.
      if (in_.position - in_.published >= kStepBytes)
        Publish(in_, in_.ring.read, in_.ring.writer_sleeps, room_bell_);
    } while (done < into.size() && in_.available > 0);
    return done;
  }

  Result<size_t> Write(std::span<const Bytes> pieces, Deadline deadline) override {
    const auto has_room = [this] {
      out_.available = kRingBytes - (out_.position - out_.ring.read.load());
      return out_.available > 0;
    };
    if (!FERRY_TRY(Await(out_, out_.ring.writer_sleeps, room_bell_, deadline, has_room)) ||
        peer_gone_) {
      return Fail(Code::kUnavailable, "the peer closed the connection");
    }
    // The reader has this line too. Asking for it now overlaps that wait with the one for the data.
    __builtin_prefetch(&out_.ring.written, /*for writing*/ 1);
    const auto publish = [this] {
      Publish(out_, out_.ring.written, out_.ring.reader_sleeps, data_bell_);
    };
    size_t done = 0;
    for (Bytes piece : pieces) {
      while (!piece.empty() && out_.available > 0) {
        const uint32_t count = out_.NextStep(piece.size());
        std::memcpy(out_.here(), piece.data(), count);
        out_.Advance(count);
        piece = piece.subspan(count);
        done += count;
        if (out_.position - out_.published >= kStepBytes) publish();
      }
    }
    if (out_.position != out_.published) publish();
    return done;
  }

  void Close() override {
    if (closed_.exchange(true)) return;
    os_.sockets->Shutdown(data_bell_.get());
    os_.sockets->Shutdown(room_bell_.get());
  }

  std::string peer() const override { return peer_; }

 private:
  // This side's end of one ring.
  struct alignas(64) Cursor {
    std::byte* here() const { return &ring.data[position % kRingBytes]; }
    uint32_t NextStep(size_t wanted) const {
      const uint32_t most = std::min({available, kStepBytes, kRingBytes - (position % kRingBytes)});
      return static_cast<uint32_t>(std::min<size_t>(wanted, most));
    }
    void Advance(uint32_t count) {
      position += count;
      available -= count;
    }

    ShmSegment::Ring& ring;
    Poller poller;
    uint32_t position = 0;
    uint32_t published = 0;
    uint32_t available = 0;  // bytes to read, or room to write, as last seen
  };

  // Waits until `look` has found something available. False if the peer has gone instead.
  template <class Look>
  Result<bool> Await(Cursor& cursor, std::atomic<uint32_t>& sleeps, const UniqueFd& bell,
                     Deadline deadline, Look look) {
    if (closed_.load(std::memory_order_relaxed)) return ChannelClosed();
    if (cursor.available == 0 && !look() && !cursor.poller.Poll(deadline, look)) {
      while (true) {
        // Said before the last look, so the peer either is seen by it or sees this.
        sleeps.store(1);
        if (look()) break;
        const Result<bool> rung = AwaitBell(bell, deadline);
        sleeps.store(0);
        if (closed_) return ChannelClosed();
        if (look()) break;
        if (!FERRY_TRY(rung)) return false;
      }
    }
    if (cursor.available <= kRingBytes) return true;
    cursor.available = 0;
    return Fail(Code::kDataLoss, "the peer has corrupted the shared memory");
  }

  Result<bool> AwaitBell(const UniqueFd& bell, Deadline deadline) {
    const Status woken = AwaitReady(os_, os::PollEntry{bell.get()}, deadline);
    std::array<std::byte, 64> rings{};
    const os::SysResult<size_t> count = os_.sockets->Receive(bell.get(), rings);
    if (count ? *count == 0 : !IsTransient(count.error())) {
      peer_gone_ = true;
      return false;
    }
    FERRY_TRY(woken);
    return true;
  }

  void Publish(Cursor& cursor, std::atomic<uint32_t>& position, std::atomic<uint32_t>& peer_sleeps,
               const UniqueFd& bell) const {
    os_.threads->Checkpoint();
    cursor.published = cursor.position;
    position.store(cursor.position);
    if (peer_sleeps.load() == 0 || peer_sleeps.exchange(0) == 0) return;
    // A full socket has been rung already, and a broken one has nobody to wake.
    const Bytes ring = AsBytes("!");
    while (os_.sockets->Send(bell.get(), {&ring, 1}) == tl::unexpected(std::errc::interrupted)) {
    }
  }

  const Os& os_;
  const Mapping mapping_;
  const UniqueFd data_bell_;
  const UniqueFd room_bell_;
  const std::string peer_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> peer_gone_ = false;
  Cursor in_;
  Cursor out_;
};

Result<Mapping> MapSegment(const Os& os, const UniqueFd& segment) {
  return Mapping(os, FERRY_TRY(While("mapping shared memory",
                                     os.memory->MapShared(segment.get(), sizeof(ShmSegment)))));
}

Result<std::vector<UniqueFd>> ReceiveOffer(const Os& os, const UniqueFd& socket,
                                           Deadline deadline) {
  while (true) {
    const auto fds = os.sockets->ReceiveDescriptors(socket.get());
    if (fds) {
      std::vector<UniqueFd> owned;
      for (const os::Fd fd : *fds) owned.emplace_back(os, fd);
      return owned;
    }
    if (!IsTransient(fds.error())) return Failure(ToError(fds.error()));
    FERRY_TRY(AwaitReady(os, os::PollEntry{socket.get()}, deadline));
  }
}

}  // namespace

Result<ChannelPtr> OfferSharedMemory(const Os& os, UniqueFd socket, std::string peer) {
  const UniqueFd segment =
      FERRY_TRY(Own(os, "making shared memory", os.memory->MakeSegment(sizeof(ShmSegment))));
  auto [our_bell, their_bell] = FERRY_TRY(Own(os, "making a socket pair", os.sockets->MakePair()));
  const os::Fd socket_fd = socket.get();
  Mapping mapping = FERRY_TRY(MapSegment(os, segment));
  auto channel =
      std::make_unique<ShmChannel>(os, Role::kServer, std::move(mapping), std::move(socket),
                                   std::move(our_bell), std::move(peer));
  channel->segment().magic.store(ShmSegment::kMagic);
  const std::array offer = {segment.get(), their_bell.get()};
  FERRY_TRY(While("passing shared memory", os.sockets->SendDescriptors(socket_fd, offer)));
  return channel;
}

Result<ChannelPtr> JoinSharedMemory(const Os& os, UniqueFd socket, std::string peer,
                                    Deadline deadline) {
  auto offer = ReceiveOffer(os, socket, deadline);
  if (!offer) return Explain(offer.error(), "waiting for the shared memory");
  if (offer->size() != 2) return Fail(Code::kUnavailable, "the server offered no shared memory");
  // A segment that could shrink would turn a later access into SIGBUS.
  const UniqueFd& segment = offer->front();
  if (!os.memory->IsSizeSealed(segment.get()) ||
      os.descriptors->Stat(segment.get()).value_or(os::FileInfo()).bytes != sizeof(ShmSegment)) {
    return Fail(Code::kDataLoss, "the server's shared memory is not sealed at the right size");
  }
  Mapping mapping = FERRY_TRY(MapSegment(os, segment));
  auto channel =
      std::make_unique<ShmChannel>(os, Role::kClient, std::move(mapping), std::move(socket),
                                   std::move(offer->back()), std::move(peer));
  if (channel->segment().magic.load() != ShmSegment::kMagic) {
    return Fail(Code::kFailedPrecondition, "the server's shared memory is of another version");
  }
  return channel;
}

}  // namespace ferry
