#include "channel/socket_channel.h"

#include "channel/blocking.h"

namespace ferry {
namespace {

class SocketChannel final : public Channel {
 public:
  SocketChannel(const Os& os, UniqueFd socket, std::string peer)
      : os_(os), socket_(std::move(socket)), peer_(std::move(peer)) {}

  Result<size_t> Read(MutableBytes into, Deadline deadline) override {
    os::PollEntry readable{socket_.get()};
    return Block(os_, read_poller_, closed_, {&readable, 1}, deadline,
                 [&] { return os_.sockets->Receive(socket_.get(), into); });
  }

  Result<size_t> Write(std::span<const Bytes> pieces, Deadline deadline) override {
    os::PollEntry writable{socket_.get(), /*for_writing=*/true};
    return Block(os_, write_poller_, closed_, {&writable, 1}, deadline,
                 [&] { return os_.sockets->Send(socket_.get(), pieces); });
  }

  // The descriptor stays open until the end, since another thread may be about to use its number.
  void Close() override {
    if (!closed_.exchange(true)) os_.sockets->Shutdown(socket_.get());
  }

  std::string peer() const override { return peer_; }

 private:
  const Os& os_;
  const UniqueFd socket_;
  const std::string peer_;
  std::atomic<bool> closed_ = false;
  Poller read_poller_{os_};
  Poller write_poller_{os_};
};

}  // namespace

ChannelPtr MakeSocketChannel(const Os& os, UniqueFd socket, std::string peer) {
  return std::make_unique<SocketChannel>(os, std::move(socket), std::move(peer));
}

}  // namespace ferry
