#include "bench/floors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

#include "os/descriptor.h"

namespace ferry::bench {
namespace {

using Scheme = Endpoint::Scheme;

// As long as Ferry's call of one int, or its reply.
struct Message {
  enum class Kind : int64_t { kEcho, kReserve, kUpload, kDownload, kRest };
  Kind kind = Kind::kEcho;
  int64_t number = 0;
  std::array<int64_t, 3> padding = {};
};

// One end of a bare connection. Each call moves everything, or returns false.
class Wire {
 public:
  virtual ~Wire() = default;
  virtual bool Send(Bytes bytes) = 0;
  virtual bool Receive(MutableBytes bytes) = 0;
  virtual bool Say(const Message& message) { return Send(std::as_bytes(std::span(&message, 1))); }
  virtual bool Hear(Message& message) {
    return Receive(std::as_writable_bytes(std::span(&message, 1)));
  }
};
using Wires = std::array<std::unique_ptr<Wire>, 2>;

class DescriptorWire final : public Wire {
 public:
  // Without `writing`, `reading` is a socket.
  explicit DescriptorWire(UniqueFd reading, UniqueFd writing = {})
      : reading_(std::move(reading)), writing_(std::move(writing)) {}

  bool Send(Bytes bytes) override {
    const bool splice = bytes.size() > sizeof(Message);
    return Move(bytes, [&](Bytes rest) {
      if (!writing_) return send(reading_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      const iovec pages{const_cast<std::byte*>(rest.data()), rest.size()};
      return splice ? vmsplice(writing_.get(), &pages, 1, SPLICE_F_NONBLOCK)
                    : write(writing_.get(), rest.data(), rest.size());
    });
  }

  bool Receive(MutableBytes bytes) override {
    return Move(bytes, [&](MutableBytes rest) {
      return writing_ ? read(reading_.get(), rest.data(), rest.size())
                      : recv(reading_.get(), rest.data(), rest.size(), 0);
    });
  }

 private:
  template <class Span, class Call>
  static bool Move(Span bytes, Call call) {
    while (!bytes.empty()) {
      const ssize_t count = call(bytes);
      if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return false;
      if (count > 0) bytes = bytes.subspan(count);
    }
    return true;
  }

  UniqueFd reading_;
  UniqueFd writing_;
};

struct SharedLane {
  static constexpr size_t kRingBytes = 1 << 20;
  static constexpr size_t kStepBytes = 32 << 10;

  alignas(128) std::atomic<uint64_t> said;
  Message message;
  alignas(128) std::atomic<uint64_t> written;
  alignas(128) std::atomic<uint64_t> read;
  alignas(4096) std::array<std::byte, kRingBytes> ring;
};

class SharedWire final : public Wire {
 public:
  // `lifeline` reports a hang-up when the other process has gone.
  SharedWire(std::shared_ptr<Mapping> mapping, int side, UniqueFd lifeline)
      : mapping_(std::move(mapping)),
        lifeline_(std::move(lifeline)),
        out_(lanes()[side]),
        in_(lanes()[1 - side]) {}

  bool Say(const Message& message) override {
    out_.message = message;
    out_.said.store(++said_, std::memory_order_release);
    return true;
  }

  bool Hear(Message& message) override {
    ++heard_;
    if (!Spin([&] { return in_.said.load(std::memory_order_acquire) == heard_; })) return false;
    message = in_.message;
    return true;
  }

  bool Send(Bytes bytes) override {
    for (size_t count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
      count = Step(written_, bytes.size());
      if (!Spin([&] {
            return written_ + count - out_.read.load(std::memory_order_acquire) <=
                   SharedLane::kRingBytes;
          }))
        return false;
      std::memcpy(&out_.ring[written_ % SharedLane::kRingBytes], bytes.data(), count);
      out_.written.store(written_ += count, std::memory_order_release);
    }
    return true;
  }

  bool Receive(MutableBytes bytes) override {
    for (size_t count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
      count = Step(read_, bytes.size());
      if (!Spin([&] { return in_.written.load(std::memory_order_acquire) >= read_ + count; }))
        return false;
      std::memcpy(bytes.data(), &in_.ring[read_ % SharedLane::kRingBytes], count);
      in_.read.store(read_ += count, std::memory_order_release);
    }
    return true;
  }

 private:
  SharedLane* lanes() const { return reinterpret_cast<SharedLane*>(mapping_->bytes().data()); }

  static size_t Step(uint64_t position, size_t wanted) {
    return std::min<size_t>(wanted, SharedLane::kStepBytes - (position % SharedLane::kStepBytes));
  }

  template <class Ready>
  bool Spin(Ready ready) const {
    for (uint32_t turn = 1; !ready(); ++turn) {
      pollfd gone{lifeline_.get(), 0, 0};
      if (turn % (1 << 24) == 0 && poll(&gone, 1, 0) > 0) return false;
    }
    return true;
  }

  std::shared_ptr<Mapping> mapping_;
  UniqueFd lifeline_;
  SharedLane& out_;
  SharedLane& in_;
  uint64_t said_ = 0;
  uint64_t heard_ = 0;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

Result<std::array<UniqueFd, 2>> SocketPair() {
  return Own(LinuxOs(), "making a socket pair", LinuxOs().sockets->MakePair());
}

Result<Wires> TcpWires(bool blocking) {
  const Os& os = LinuxOs();
  const auto open = [&] {
    return Own(os, "making a socket", os.sockets->Open(os::SocketAddress::Family::kIpv4));
  };
  const UniqueFd listener = FERRY_TRY(open());
  FERRY_TRY(While("binding", os.sockets->Bind(listener.get(), {.host = "127.0.0.1"})));
  FERRY_TRY(While("listening", os.sockets->Listen(listener.get())));
  std::array<UniqueFd, 2> ends = {FERRY_TRY(open())};
  (void)os.sockets->Connect(ends[0].get(),
                            FERRY_TRY(While("binding", os.sockets->LocalAddress(listener.get()))));
  FERRY_TRY(
      AwaitReady(os, os::PollEntry{listener.get()}, os.clock->After(std::chrono::seconds(10))));
  ends[1] = FERRY_TRY(Own(os, "accepting", os.sockets->Accept(listener.get())));
  for (const UniqueFd& end : ends) {
    FERRY_TRY(While("tuning", os.sockets->Enable(end.get(), os::SocketOption::kNoDelay)));
    if (blocking) fcntl(end.get(), F_SETFL, 0);
  }
  return Wires{std::make_unique<DescriptorWire>(std::move(ends[0])),
               std::make_unique<DescriptorWire>(std::move(ends[1]))};
}

Result<Wires> PollingWires(Scheme scheme) {
  const Os& os = LinuxOs();
  if (scheme == Scheme::kTcp) return TcpWires(/*blocking=*/false);
  auto [near, far] = FERRY_TRY(SocketPair());
  if (scheme == Scheme::kUnix) {
    return Wires{std::make_unique<DescriptorWire>(std::move(near)),
                 std::make_unique<DescriptorWire>(std::move(far))};
  }
  if (scheme == Scheme::kShm) {
    const UniqueFd segment =
        FERRY_TRY(Own(os, "making shared memory", os.memory->MakeSegment(2 * sizeof(SharedLane))));
    const MutableBytes lanes =
        FERRY_TRY(While("mapping", os.memory->MapShared(segment.get(), 2 * sizeof(SharedLane))));
    const auto mapping = std::make_shared<Mapping>(os, lanes);
    return Wires{std::make_unique<SharedWire>(mapping, 0, std::move(near)),
                 std::make_unique<SharedWire>(mapping, 1, std::move(far))};
  }
  std::array<std::array<UniqueFd, 2>, 2> pipes;
  for (auto& pipe : pipes) {
    pipe = FERRY_TRY(Own(os, "making a pipe", os.descriptors->MakePipe()));
    FERRY_TRY(While("growing a pipe", os.descriptors->SetPipeBytes(pipe[0].get(), 1 << 20)));
    for (const UniqueFd& end : pipe)
      FERRY_TRY(While("tuning", os.descriptors->SetNonBlocking(end.get())));
  }
  return Wires{std::make_unique<DescriptorWire>(std::move(pipes[0][0]), std::move(pipes[1][1])),
               std::make_unique<DescriptorWire>(std::move(pipes[1][0]), std::move(pipes[0][1]))};
}

// The far side. It follows a fork in a program with threads, so it takes no lock and uses no heap.
[[noreturn]] void AnswerForever(Wire& wire, const UniqueFd& alarm) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  MutableBytes buffer;
  Message message{Message::Kind::kRest};
  for (bool well = true; well; well = well && wire.Hear(message)) {
    switch (message.kind) {
      case Message::Kind::kRest:
        well = read(alarm.get(), &message.number, 1) == 1 && wire.Say(message);
        break;
      case Message::Kind::kReserve:
        buffer = LinuxOs().memory->Map(message.number).value_or(MutableBytes());  // as the CPU
                                                                                  // device does
        [[fallthrough]];
      case Message::Kind::kEcho:
        well = wire.Say(message);
        break;
      case Message::Kind::kUpload:
        well = wire.Receive(buffer) && wire.Say(message);
        break;
      case Message::Kind::kDownload:
        well = wire.Send(buffer);
    }
  }
  _exit(1);
}

class Floor final : public Transport {
 public:
  static Result<std::shared_ptr<Transport>> Start(Wires wires) {
    auto [alarm, ringer] =
        FERRY_TRY(Own(LinuxOs(), "making a pipe", LinuxOs().descriptors->MakePipe()));
    const pid_t child = fork();
    if (child < 0)
      return Explain(ToError(static_cast<std::errc>(errno)), "starting the floor's process");
    if (child == 0) AnswerForever(*wires[1], alarm);
    return std::make_shared<Floor>(std::move(wires[0]), std::move(ringer), child);
  }

  Floor(std::unique_ptr<Wire> wire, UniqueFd ringer, pid_t child)
      : wire_(std::move(wire)), ringer_(std::move(ringer)), child_(child) {}
  ~Floor() override {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  Status Wake() override {
    FERRY_TRY(While("waking the floor", WriteFully(LinuxOs(), ringer_.get(), AsBytes("!"))));
    Message awake;
    return Check(wire_->Hear(awake));
  }
  Status Rest() override { return Check(wire_->Say({Message::Kind::kRest})); }

  Result<int64_t> Echo(int64_t number) override {
    Message message{Message::Kind::kEcho, number};
    FERRY_TRY(Check(wire_->Say(message) && wire_->Hear(message)));
    return message.number;
  }

  Status Reserve(size_t bytes) override {
    Message message{Message::Kind::kReserve, static_cast<int64_t>(bytes)};
    return Check(wire_->Say(message) && wire_->Hear(message));
  }

  Status Upload(Bytes from) override {
    Message message{Message::Kind::kUpload};
    return Check(wire_->Say(message) && wire_->Send(from) && wire_->Hear(message));
  }

  Status Download(MutableBytes to) override {
    return Check(wire_->Say({Message::Kind::kDownload}) && wire_->Receive(to));
  }

 private:
  static Status Check(bool well) {
    return well ? Status() : Fail(Code::kAborted, "the floor's other process has gone");
  }

  std::unique_ptr<Wire> wire_;
  UniqueFd ringer_;
  pid_t child_;
};

class LocalFloor final : public Transport {
 public:
  Result<int64_t> Echo(int64_t number) override { return number; }

  Status Reserve(size_t bytes) override {
    buffer_.emplace(LinuxOs(), FERRY_TRY(While("mapping", LinuxOs().memory->Map(bytes))));
    bytes_ = buffer_->bytes();
    return {};
  }

  Status Upload(Bytes from) override {
    std::memcpy(bytes_.data(), from.data(), from.size());
    return {};
  }

  Status Download(MutableBytes to) override {
    std::memcpy(to.data(), bytes_.data(), to.size());
    return {};
  }

 private:
  std::optional<Mapping> buffer_;
  MutableBytes bytes_;
};

}  // namespace

Result<std::shared_ptr<Transport>> MakePollingFloor(Scheme scheme) {
  return Floor::Start(FERRY_TRY(PollingWires(scheme)));
}
Result<std::shared_ptr<Transport>> MakeSleepingFloor() {
  return Floor::Start(FERRY_TRY(TcpWires(/*blocking=*/true)));
}
std::shared_ptr<Transport> MakeLocalFloor() { return std::make_shared<LocalFloor>(); }

}  // namespace ferry::bench
