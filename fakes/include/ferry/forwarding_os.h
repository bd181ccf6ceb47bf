// Parts of an Os that pass every call on. Derive from one, override the calls that should
// misbehave, and put it in a copy of the Os.
#pragma once

#include "ferry/os.h"

namespace ferry::os {

class ForwardingDescriptors : public Descriptors {
 public:
  explicit ForwardingDescriptors(Descriptors& inner) : inner_(inner) {}

  SysResult<size_t> Read(Fd fd, MutableBytes into) override { return inner_.Read(fd, into); }
  SysResult<size_t> Write(Fd fd, std::span<const Bytes> from) override {
    return inner_.Write(fd, from);
  }
  SysResult<size_t> Lend(Fd pipe, Bytes from) override { return inner_.Lend(pipe, from); }
  SysResult<int> Poll(std::span<PollEntry> entries, Deadline deadline) override {
    return inner_.Poll(entries, deadline);
  }
  void Close(Fd fd) override { inner_.Close(fd); }
  SysResult<Fd> Duplicate(Fd fd) override { return inner_.Duplicate(fd); }
  SysResult<FileInfo> Stat(Fd fd) override { return inner_.Stat(fd); }
  SysStatus SetNonBlocking(Fd fd) override { return inner_.SetNonBlocking(fd); }
  SysResult<std::array<Fd, 2>> MakePipe() override { return inner_.MakePipe(); }
  SysStatus SetPipeBytes(Fd pipe, size_t bytes) override {
    return inner_.SetPipeBytes(pipe, bytes);
  }
  SysResult<size_t> UnreadBytes(Fd pipe) override { return inner_.UnreadBytes(pipe); }
  SysResult<Fd> MakeAlarm() override { return inner_.MakeAlarm(); }

 private:
  Descriptors& inner_;
};

class ForwardingSockets : public Sockets {
 public:
  explicit ForwardingSockets(Sockets& inner) : inner_(inner) {}

  Result<std::vector<SocketAddress>> Resolve(const std::string& host, uint16_t port,
                                             Deadline deadline) override {
    return inner_.Resolve(host, port, deadline);
  }
  SysResult<Fd> Open(SocketAddress::Family family) override { return inner_.Open(family); }
  SysResult<std::array<Fd, 2>> MakePair() override { return inner_.MakePair(); }
  SysStatus Enable(Fd socket, SocketOption option) override {
    return inner_.Enable(socket, option);
  }
  SysStatus Bind(Fd socket, const SocketAddress& address) override {
    return inner_.Bind(socket, address);
  }
  SysStatus Listen(Fd socket) override { return inner_.Listen(socket); }
  SysResult<Fd> Accept(Fd socket) override { return inner_.Accept(socket); }
  SysStatus Connect(Fd socket, const SocketAddress& address) override {
    return inner_.Connect(socket, address);
  }
  SysStatus TakeError(Fd socket) override { return inner_.TakeError(socket); }
  SysResult<SocketAddress> LocalAddress(Fd socket) override { return inner_.LocalAddress(socket); }
  SysResult<SocketAddress> PeerAddress(Fd socket) override { return inner_.PeerAddress(socket); }
  SysResult<uint32_t> PeerUser(Fd socket) override { return inner_.PeerUser(socket); }
  SysResult<size_t> Send(Fd socket, std::span<const Bytes> from) override {
    return inner_.Send(socket, from);
  }
  SysResult<size_t> Receive(Fd socket, MutableBytes into) override {
    return inner_.Receive(socket, into);
  }
  SysStatus SendDescriptors(Fd socket, std::span<const Fd> fds) override {
    return inner_.SendDescriptors(socket, fds);
  }
  SysResult<std::vector<Fd>> ReceiveDescriptors(Fd socket) override {
    return inner_.ReceiveDescriptors(socket);
  }
  void Shutdown(Fd socket) override { inner_.Shutdown(socket); }

 private:
  Sockets& inner_;
};

class ForwardingProcesses : public Processes {
 public:
  explicit ForwardingProcesses(Processes& inner) : inner_(inner) {}

  SysResult<std::unique_ptr<Child>> Spawn(const SpawnOptions& options) override {
    return inner_.Spawn(options);
  }
  SysResult<Fd> Watch(std::span<const Signal> signals) override { return inner_.Watch(signals); }
  std::optional<std::string> Environment(const std::string& name) override {
    return inner_.Environment(name);
  }
  uint32_t User() override { return inner_.User(); }
  uint32_t CoreCount() override { return inner_.CoreCount(); }
  void FillRandom(MutableBytes into) override { inner_.FillRandom(into); }

 private:
  Processes& inner_;
};

}  // namespace ferry::os
