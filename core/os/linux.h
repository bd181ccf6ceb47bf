// What the parts of the Linux implementation share.
#pragma once

#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>

#include "ferry/os.h"

namespace ferry::os {

// Each is made once and never destroyed, so that threads may use it while the program exits.
Clock* MakeLinuxClock();
Threads* MakeLinuxThreads();
Descriptors* MakeLinuxDescriptors();
Sockets* MakeLinuxSockets();
Files* MakeLinuxFiles();
Memory* MakeLinuxMemory();
Processes* MakeLinuxProcesses();
Libraries* MakeLinuxLibraries();
Queues* MakeLinuxQueues();

inline tl::unexpected<std::errc> Errno(int number = errno) {
  return tl::unexpected(static_cast<std::errc>(number));
}

// The result of a call that returns -1 on failure.
template <class T = void, class Returned>
SysResult<T> Checked(Returned returned) {
  if (returned < 0) return Errno();
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    return static_cast<T>(returned);
  }
}

inline timespec ToTimespec(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {static_cast<time_t>(seconds.count()), static_cast<long>((duration - seconds).count())};
}

// The first few pieces of a gathered write; a short count covers the rest.
struct IoVectors {
  explicit IoVectors(std::span<const Bytes> pieces) : count(std::min(pieces.size(), kCountMax)) {
    for (size_t i = 0; i < count; ++i) {
      vectors[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
    }
  }

  static constexpr size_t kCountMax = 16;
  std::array<iovec, kCountMax> vectors;
  size_t count;
};

FileInfo ToFileInfo(const struct stat& status);

}  // namespace ferry::os
