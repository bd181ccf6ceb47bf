#include "ferry/channel.h"

#include "channel/pipe_channel.h"
#include "channel/shm_channel.h"
#include "channel/socket_channel.h"
#include "channel/sockets.h"
#include "channel/stream.h"

namespace ferry {
namespace {

using Scheme = Endpoint::Scheme;

Result<ChannelPtr> DialQuietly(const Os& os, const Endpoint& endpoint, Deadline deadline) {
  if (endpoint.is_child()) return SpawnChild(os, endpoint);
  UniqueFd socket = FERRY_TRY(ConnectSocket(os, endpoint, deadline));
  if (endpoint.scheme == Scheme::kShm) {
    return JoinSharedMemory(os, std::move(socket), endpoint.ToString(), deadline);
  }
  return MakeSocketChannel(os, std::move(socket), endpoint.ToString());
}

class SocketListener final : public Listener {
 public:
  SocketListener(const Os& os, ListeningSocket socket, UniqueFd alarm)
      : os_(os), socket_(std::move(socket)), alarm_(std::move(alarm)) {}

  Result<ChannelPtr> Accept(Deadline deadline) override {
    while (!closed_) {
      std::optional<AcceptedSocket> accepted = FERRY_TRY(socket_.TryAccept());
      if (!accepted) {
        std::array entries = {os::PollEntry{socket_.fd()}, os::PollEntry{alarm_.get()}};
        FERRY_TRY(AwaitReady(os_, entries, deadline));
      } else if (endpoint().scheme == Scheme::kShm) {
        return OfferSharedMemory(os_, std::move(accepted->socket), std::move(accepted->peer));
      } else {
        return MakeSocketChannel(os_, std::move(accepted->socket), std::move(accepted->peer));
      }
    }
    return Fail(Code::kCancelled, "the listener is closed");
  }

  void Close() override {
    closed_ = true;
    RaiseAlarm(os_, alarm_);
  }

  const Endpoint& endpoint() const override { return socket_.endpoint(); }

 private:
  const Os& os_;
  ListeningSocket socket_;
  UniqueFd alarm_;
  std::atomic<bool> closed_ = false;
};

}  // namespace

Status Channel::ReadFully(MutableBytes into, Deadline deadline) {
  for (size_t done = 0; done < into.size();) {
    const size_t count = FERRY_TRY(Read(into.subspan(done), deadline));
    if (count == 0) return EndOfStream(done, into.size());
    done += count;
  }
  return {};
}

Status Channel::WriteFully(Bytes from, Deadline deadline) {
  while (!from.empty()) from = from.subspan(FERRY_TRY(Write({&from, 1}, deadline)));
  return {};
}

Result<ChannelPtr> Dial(const Os& os, const Endpoint& endpoint, Deadline deadline) {
  auto channel = DialQuietly(os, endpoint, deadline);
  if (!channel) {
    return Explain(channel.error(), "{} {}", endpoint.is_child() ? "starting" : "connecting to",
                   endpoint.ToString());
  }
  return channel;
}

Result<std::unique_ptr<Listener>> Listen(const Os& os, const Endpoint& endpoint) {
  auto socket = ListeningSocket::Open(os, endpoint);
  if (!socket) return Explain(socket.error(), "listening on {}", endpoint.ToString());
  UniqueFd alarm = FERRY_TRY(Own(os, "making an eventfd", os.descriptors->MakeAlarm()));
  return std::make_unique<SocketListener>(os, std::move(*socket), std::move(alarm));
}

Result<ChannelPtr> DescriptorChannel(const Os& os, os::Fd read_fd, os::Fd write_fd) {
  UniqueFd reading(os, read_fd);
  UniqueFd writing(os, write_fd == read_fd ? -1 : write_fd);
  for (const os::Fd fd : {read_fd, write_fd}) {
    const std::string name = fmt::format("descriptor {}", fd);
    const os::FileKind kind = FERRY_TRY(While(name, os.descriptors->Stat(fd))).kind;
    if (kind == os::FileKind::kSocket && read_fd == write_fd) {
      (void)os.sockets->Enable(fd, os::SocketOption::kNoDelay);  // only TCP has it
      return MakeSocketChannel(os, std::move(reading), name);
    }
    if (read_fd == write_fd || (kind != os::FileKind::kPipe && kind != os::FileKind::kSocket)) {
      return Fail(Code::kInvalidArgument, "{} is neither a socket nor one of two pipes", name);
    }
  }
  // Standard output may lead to a relay that keeps lent pages after they have left the pipe.
  constexpr os::Fd kStandardOutput = 1;
  return MakePipeChannel(os, std::move(reading), std::move(writing),
                         {.peer = "the parent process", .may_lend = write_fd != kStandardOutput});
}

}  // namespace ferry
