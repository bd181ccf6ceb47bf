#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

#include "os/linux.h"

namespace ferry::os {
namespace {

// Pipes have no MSG_NOSIGNAL, and a library must leave the program's handlers alone. So the signal
// is blocked around the write and, if the write raised it, taken.
template <class Write>
SysResult<size_t> WithoutSigpipe(size_t bytes_wanted, Write write) {
  sigset_t sigpipe;
  sigset_t before;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  const SysResult<size_t> written = Checked<size_t>(write());
  // A write that the reader's leaving cuts short raises it too.
  if (written ? *written < bytes_wanted : written.error() == std::errc::broken_pipe) {
    const timespec at_once{};
    sigtimedwait(&sigpipe, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return written;
}

class LinuxDescriptors final : public Descriptors {
 public:
  SysResult<size_t> Read(Fd fd, MutableBytes into) override {
    return Checked<size_t>(read(fd, into.data(), into.size()));
  }

  SysResult<size_t> Write(Fd fd, std::span<const Bytes> from) override {
    const IoVectors io(from);
    size_t bytes = 0;
    for (const Bytes piece : from) bytes += piece.size();
    return WithoutSigpipe(bytes, [&] {
      return io.count == 1 ? write(fd, from[0].data(), bytes)
                           : writev(fd, io.vectors.data(), static_cast<int>(io.count));
    });
  }

  SysResult<size_t> Lend(Fd pipe, Bytes from) override {
    const IoVectors io({&from, 1});
    return WithoutSigpipe(0,
                          [&] { return vmsplice(pipe, io.vectors.data(), 1, SPLICE_F_NONBLOCK); });
  }

  SysResult<int> Poll(std::span<PollEntry> entries, Deadline deadline) override {
    std::array<pollfd, 4> few{};
    std::vector<pollfd> many(entries.size() > few.size() ? entries.size() : 0);
    pollfd* polled = many.empty() ? few.data() : many.data();
    for (size_t i = 0; i < entries.size(); ++i) {
      polled[i] = {entries[i].fd, entries[i].for_writing ? short{POLLOUT} : short{POLLIN}, 0};
    }
    const timespec timeout = ToTimespec(LinuxOs().clock->Until(deadline));
    const int ready =
        ppoll(polled, entries.size(), deadline == kNever ? nullptr : &timeout, nullptr);
    for (size_t i = 0; i < entries.size(); ++i) entries[i].ready = polled[i].revents != 0;
    return Checked<int>(ready);
  }

  void Close(Fd fd) override { close(fd); }

  SysResult<Fd> Duplicate(Fd fd) override { return Checked<Fd>(fcntl(fd, F_DUPFD_CLOEXEC, 3)); }

  SysResult<FileInfo> Stat(Fd fd) override {
    struct stat status{};
    FERRY_TRY(Checked(fstat(fd, &status)));
    return ToFileInfo(status);
  }

  SysStatus SetNonBlocking(Fd fd) override {
    int enabled = 1;
    return Checked(ioctl(fd, FIONBIO, &enabled));
  }

  SysResult<std::array<Fd, 2>> MakePipe() override {
    std::array<Fd, 2> ends{};
    FERRY_TRY(Checked(pipe2(ends.data(), O_CLOEXEC)));
    return ends;
  }

  SysStatus SetPipeBytes(Fd pipe, size_t bytes) override {
    return Checked(fcntl(pipe, F_SETPIPE_SZ, static_cast<int>(bytes)));
  }

  SysResult<size_t> UnreadBytes(Fd pipe) override {
    int bytes = 0;
    FERRY_TRY(Checked(ioctl(pipe, FIONREAD, &bytes)));
    return bytes;
  }

  SysResult<Fd> MakeAlarm() override { return Checked<Fd>(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }
};

}  // namespace

Descriptors* MakeLinuxDescriptors() { return new LinuxDescriptors; }

}  // namespace ferry::os
