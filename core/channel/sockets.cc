#include "channel/sockets.h"

#include <algorithm>

#include "os/sync.h"

namespace ferry {
namespace {

using Scheme = Endpoint::Scheme;
using Family = os::SocketAddress::Family;
using std::chrono::milliseconds;

// shm:// meets in the abstract namespace, so that nothing is left behind however a server ends.
os::SocketAddress LocalAddress(const Os& os, const Endpoint& endpoint) {
  if (endpoint.scheme == Scheme::kUnix) return {Family::kUnix, endpoint.address};
  return {Family::kUnix,
          fmt::format("{}ferry/{}/{}", '\0', os.processes->User(), endpoint.address)};
}

Result<std::vector<os::SocketAddress>> Resolve(const Os& os, const Endpoint& endpoint,
                                               Deadline deadline) {
  if (endpoint.scheme != Scheme::kTcp) return std::vector{LocalAddress(os, endpoint)};
  auto addresses = os.sockets->Resolve(endpoint.address, endpoint.port, deadline);
  if (!addresses) return Explain(addresses.error(), "looking up the host");
  return addresses;
}

Result<UniqueFd> OpenSocket(const Os& os, Family family) {
  return Own(os, "making a socket", os.sockets->Open(family));
}

// A socket that cannot be tuned has been reset already, which its first use will show.
void TuneTcp(const Os& os, const UniqueFd& socket) {
  (void)os.sockets->Enable(socket.get(), os::SocketOption::kNoDelay);
  (void)os.sockets->Enable(socket.get(), os::SocketOption::kKeepAlive);
}

bool PeerIsSameUser(const Os& os, const UniqueFd& socket) {
  return os.sockets->PeerUser(socket.get()) == os.processes->User();
}

Result<UniqueFd> ConnectLocal(const Os& os, const Endpoint& endpoint, Deadline deadline) {
  UniqueFd socket = FERRY_TRY(OpenSocket(os, Family::kUnix));
  while (true) {
    const os::SysStatus connected = os.sockets->Connect(socket.get(), LocalAddress(os, endpoint));
    if (connected) break;
    if (!IsTransient(connected.error())) return Failure(ToError(connected.error()));
    // The backlog is full, and there is nothing to poll for.
    if (os.clock->HasPassed(deadline)) return Fail(Code::kDeadlineExceeded, "timed out");
    SleepUntil(os, std::min(deadline, os.clock->After(milliseconds(5))));
  }
  // An abstract name has no permissions, so anyone could have taken it.
  if (endpoint.scheme == Scheme::kShm && !PeerIsSameUser(os, socket)) {
    return Fail(Code::kPermissionDenied, "the server belongs to another user");
  }
  return socket;
}

// The addresses are tried in order, but one that does not answer holds up the next only briefly.
Result<UniqueFd> ConnectTcp(const Os& os, const Endpoint& endpoint, Deadline deadline) {
  const std::vector<os::SocketAddress> addresses = FERRY_TRY(Resolve(os, endpoint, deadline));
  Error last_error{Code::kNotFound, "the host has no address"};
  std::vector<UniqueFd> sockets;
  std::vector<os::PollEntry> connecting;
  for (size_t next = 0; next < addresses.size() || !connecting.empty();) {
    if (next < addresses.size()) {
      const os::SocketAddress& address = addresses[next++];
      const os::SysStatus started = os.sockets->Open(address.family).and_then([&](os::Fd fd) {
        sockets.emplace_back(os, fd);
        return os.sockets->Connect(fd, address);
      });
      if (!started && started.error() != std::errc::operation_in_progress &&
          started.error() != std::errc::interrupted) {
        last_error = ToError(started.error());
        continue;
      }
      connecting.push_back({sockets.back().get(), /*for_writing=*/true});
    }
    const Deadline turn_ends =
        next < addresses.size() ? std::min(deadline, os.clock->After(milliseconds(250))) : deadline;
    if (Status ready = AwaitReady(os, connecting, turn_ends); !ready) {
      if (turn_ends == deadline) return Failure(ready.error());
      continue;
    }
    const auto answered = std::ranges::find(connecting, true, &os::PollEntry::ready);
    const os::SysStatus outcome = os.sockets->TakeError(answered->fd);
    if (outcome) {
      UniqueFd socket = std::move(*std::ranges::find(sockets, answered->fd, &UniqueFd::get));
      TuneTcp(os, socket);
      return socket;
    }
    last_error = ToError(outcome.error());
    connecting.erase(answered);
  }
  return Failure(last_error);
}

// A server that was killed leaves its file behind. Any other file is not ours to remove.
void RemoveStaleSocket(const Os& os, const os::SocketAddress& address) {
  const auto file = os.files->Stat(os::kCurrentDirectory, address.host);
  if (!file || file->kind != os::FileKind::kSocket) return;
  const Result<UniqueFd> probe = OpenSocket(os, Family::kUnix);
  if (!probe) return;
  const os::SysStatus connected = os.sockets->Connect(probe->get(), address);
  if (!connected && connected.error() == std::errc::connection_refused) {
    (void)os.files->Remove(os::kCurrentDirectory, address.host);  // binding will say if it stayed
  }
}

Result<UniqueFd> BindAndListen(const Os& os, Scheme scheme, const os::SocketAddress& address) {
  UniqueFd socket = FERRY_TRY(OpenSocket(os, address.family));
  if (scheme == Scheme::kUnix) RemoveStaleSocket(os, address);
  const auto option =
      scheme == Scheme::kTcp ? os::SocketOption::kReuseAddress : os::SocketOption::kOwnerOnly;
  FERRY_TRY(While("setting up the socket", os.sockets->Enable(socket.get(), option)));
  FERRY_TRY(While("binding", os.sockets->Bind(socket.get(), address)));
  FERRY_TRY(While("listening", os.sockets->Listen(socket.get())));
  return socket;
}

}  // namespace

Result<UniqueFd> ConnectSocket(const Os& os, const Endpoint& endpoint, Deadline deadline) {
  return endpoint.scheme == Scheme::kTcp ? ConnectTcp(os, endpoint, deadline)
                                         : ConnectLocal(os, endpoint, deadline);
}

Result<ListeningSocket> ListeningSocket::Open(const Os& os, const Endpoint& endpoint) {
  if (endpoint.is_child())
    return Fail(Code::kInvalidArgument, "only tcp, unix and shm can be listened on");
  Result<UniqueFd> socket = Fail(Code::kNotFound, "the host has no address");
  for (const auto& address :
       FERRY_TRY(Resolve(os, endpoint, os.clock->After(std::chrono::seconds(30))))) {
    socket = BindAndListen(os, endpoint.scheme, address);
    // On a taken port, clients would reach the other server through this address.
    if (socket || socket.error().code == Code::kAlreadyExists) break;
  }
  ListeningSocket listening(os, FERRY_TRY(std::move(socket)), endpoint);
  if (endpoint.scheme == Scheme::kTcp) {
    listening.endpoint_.port =
        FERRY_TRY(While("reading the port", os.sockets->LocalAddress(listening.fd()))).port;
  }
  return listening;
}

ListeningSocket::~ListeningSocket() {
  if (socket_ && endpoint_.scheme == Scheme::kUnix) {
    (void)os_.files->Remove(os::kCurrentDirectory, endpoint_.address);
  }
}

Result<std::optional<AcceptedSocket>> ListeningSocket::TryAccept() {
  const os::SysResult<os::Fd> fd = os_.sockets->Accept(socket_.get());
  if (!fd && (IsTransient(fd.error()) || fd.error() == std::errc::connection_aborted))
    return std::nullopt;
  UniqueFd socket = FERRY_TRY(Own(os_, "accepting a connection", fd));
  if (endpoint_.scheme != Scheme::kTcp) {
    if (!PeerIsSameUser(os_, socket)) return std::nullopt;
    return AcceptedSocket{std::move(socket), "a client of " + endpoint_.ToString()};
  }
  const auto address = os_.sockets->PeerAddress(socket.get());
  if (!address) return std::nullopt;
  TuneTcp(os_, socket);
  Endpoint peer;
  peer.address = address->host;
  peer.port = address->port;
  return AcceptedSocket{std::move(socket), peer.ToString()};
}

}  // namespace ferry
