#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <future>
#include <thread>

#include "os/linux.h"

namespace ferry::os {
namespace {

using Family = SocketAddress::Family;
using Addresses = std::vector<SocketAddress>;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr size_t kDescriptorsMax = 8;

struct NativeAddress {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
};

SocketAddress FromNative(const sockaddr* native, socklen_t size) {
  if (native->sa_family == AF_UNIX) {
    std::string path(reinterpret_cast<const sockaddr_un*>(native)->sun_path,
                     size - offsetof(sockaddr_un, sun_path));
    if (path.size() > 1 && path.front() != '\0' && path.back() == '\0') path.pop_back();
    return {Family::kUnix, path, 0};
  }
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(native, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  // The port lies at the same offset in both families.
  return {native->sa_family == AF_INET6 ? Family::kIpv6 : Family::kIpv4, host.data(),
          ntohs(reinterpret_cast<const sockaddr_in*>(native)->sin_port)};
}

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Result<AddressList> LookUp(const std::string& host, uint16_t port, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) return Fail(Code::kNotFound, "{}", gai_strerror(error));
  return AddressList(found, freeaddrinfo);
}

Result<Addresses> ResolveNow(const std::string& host, uint16_t port, int flags) {
  const AddressList list = FERRY_TRY(LookUp(host, port, flags));
  Addresses addresses;
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(FromNative(entry->ai_addr, entry->ai_addrlen));
  }
  return addresses;
}

SysResult<NativeAddress> ToNative(const SocketAddress& address) {
  NativeAddress native;
  if (address.family == Family::kUnix) {
    auto* local = reinterpret_cast<sockaddr_un*>(&native.storage);
    if (address.host.size() >= sizeof(local->sun_path)) return Errno(ENAMETOOLONG);
    local->sun_family = AF_UNIX;
    address.host.copy(local->sun_path, address.host.size());
    native.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + address.host.size());
    return native;
  }
  const auto list = LookUp(address.host, address.port, AI_NUMERICHOST);
  if (!list) return Errno(EINVAL);
  native.size = (*list)->ai_addrlen;
  std::memcpy(&native.storage, (*list)->ai_addr, native.size);
  return native;
}

SysStatus SetOption(Fd socket, int level, int name, int value = 1) {
  return Checked(setsockopt(socket, level, name, &value, sizeof(value)));
}

template <class T>
SysResult<T> GetOption(Fd socket, int name) {
  T value{};
  socklen_t size = sizeof(value);
  FERRY_TRY(Checked(getsockopt(socket, SOL_SOCKET, name, &value, &size)));
  return value;
}

SysResult<SocketAddress> GetAddress(Fd socket, int (*get)(int, sockaddr*, socklen_t*)) {
  NativeAddress native;
  FERRY_TRY(Checked(get(socket, native.get(), &native.size)));
  return FromNative(native.get(), native.size);
}

// One byte, and room for descriptors beside it.
struct DescriptorMessage {
  explicit DescriptorMessage(size_t count) {
    header.msg_iov = &vector;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_SPACE(count * sizeof(Fd));
  }

  char byte = 0;
  iovec vector{&byte, 1};
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kDescriptorsMax * sizeof(Fd))> control{};
};

class LinuxSockets final : public Sockets {
 public:
  Result<Addresses> Resolve(const std::string& host, uint16_t port, Deadline deadline) override {
    if (auto numeric = ResolveNow(host, port, AI_NUMERICHOST)) return numeric;
    // getaddrinfo takes no deadline, so it runs on a thread that can be left behind.
    std::packaged_task<Result<Addresses>()> task([=] { return ResolveNow(host, port, 0); });
    auto answer = task.get_future();
    try {
      std::thread(std::move(task)).detach();
    } catch (const std::system_error& error) {
      return Fail(Code::kResourceExhausted, "{}", error.what());
    }
    if (deadline != kNever && answer.wait_until(deadline) == std::future_status::timeout) {
      return Fail(Code::kDeadlineExceeded, "the name server did not answer in time");
    }
    return answer.get();
  }

  SysResult<Fd> Open(Family family) override {
    const int domain = family == Family::kUnix   ? AF_UNIX
                       : family == Family::kIpv6 ? AF_INET6
                                                 : AF_INET;
    return Checked<Fd>(socket(domain, SOCK_STREAM | kSocketFlags, 0));
  }

  SysResult<std::array<Fd, 2>> MakePair() override {
    std::array<Fd, 2> ends{};
    FERRY_TRY(Checked(socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, ends.data())));
    return ends;
  }

  SysStatus Enable(Fd socket, SocketOption option) override {
    switch (option) {
      case SocketOption::kNoDelay:
        return SetOption(socket, IPPROTO_TCP, TCP_NODELAY);
      case SocketOption::kReuseAddress:
        return SetOption(socket, SOL_SOCKET, SO_REUSEADDR);
      case SocketOption::kKeepAlive:
        FERRY_TRY(SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60));
        FERRY_TRY(SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10));
        FERRY_TRY(SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 6));
        return SetOption(socket, SOL_SOCKET, SO_KEEPALIVE);
      case SocketOption::kOwnerOnly:
        return Checked(fchmod(socket, S_IRUSR | S_IWUSR));
    }
    return Errno(EINVAL);
  }

  SysStatus Bind(Fd socket, const SocketAddress& address) override {
    NativeAddress native = FERRY_TRY(ToNative(address));
    return Checked(bind(socket, native.get(), native.size));
  }

  SysStatus Listen(Fd socket) override { return Checked(listen(socket, SOMAXCONN)); }

  SysResult<Fd> Accept(Fd socket) override {
    return Checked<Fd>(accept4(socket, nullptr, nullptr, kSocketFlags));
  }

  SysStatus Connect(Fd socket, const SocketAddress& address) override {
    NativeAddress native = FERRY_TRY(ToNative(address));
    return Checked(connect(socket, native.get(), native.size));
  }

  SysStatus TakeError(Fd socket) override {
    const int error = FERRY_TRY(GetOption<int>(socket, SO_ERROR));
    return error == 0 ? SysStatus() : Errno(error);
  }

  SysResult<SocketAddress> LocalAddress(Fd socket) override {
    return GetAddress(socket, getsockname);
  }
  SysResult<SocketAddress> PeerAddress(Fd socket) override {
    return GetAddress(socket, getpeername);
  }

  SysResult<uint32_t> PeerUser(Fd socket) override {
    return FERRY_TRY(GetOption<ucred>(socket, SO_PEERCRED)).uid;
  }

  SysResult<size_t> Send(Fd socket, std::span<const Bytes> from) override {
    constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (from.size() == 1)
      return Checked<size_t>(send(socket, from[0].data(), from[0].size(), kFlags));
    IoVectors io(from);
    msghdr header{};
    header.msg_iov = io.vectors.data();
    header.msg_iovlen = io.count;
    return Checked<size_t>(sendmsg(socket, &header, kFlags));
  }

  SysResult<size_t> Receive(Fd socket, MutableBytes into) override {
    return Checked<size_t>(recv(socket, into.data(), into.size(), MSG_DONTWAIT));
  }

  SysStatus SendDescriptors(Fd socket, std::span<const Fd> fds) override {
    if (fds.empty() || fds.size() > kDescriptorsMax) return Errno(EINVAL);
    DescriptorMessage message(fds.size());
    auto* rights = reinterpret_cast<cmsghdr*>(message.control.data());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
    return Checked(sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL));
  }

  SysResult<std::vector<Fd>> ReceiveDescriptors(Fd socket) override {
    DescriptorMessage message(kDescriptorsMax);
    FERRY_TRY(Checked(recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)));
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return std::vector<Fd>();
    const auto* first = reinterpret_cast<const Fd*>(CMSG_DATA(rights));
    return std::vector<Fd>(first, first + ((rights->cmsg_len - CMSG_LEN(0)) / sizeof(Fd)));
  }

  void Shutdown(Fd socket) override { shutdown(socket, SHUT_RDWR); }
};

}  // namespace

Sockets* MakeLinuxSockets() { return new LinuxSockets; }

}  // namespace ferry::os
