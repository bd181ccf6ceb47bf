#pragma once

#include <atomic>

#include "channel/poller.h"
#include "os/descriptor.h"

namespace ferry {

inline Failure ChannelClosed() { return Fail(Code::kCancelled, "the channel is closed"); }

// Makes a blocking transfer out of a non-blocking system call: tries it, polls it for a while, then
// sleeps until one of `wake_on` is ready. Whoever sets `closed` must also make one of them ready.
template <class Call>
Result<size_t> Block(const Os& os, Poller& poller, const std::atomic<bool>& closed,
                     std::span<os::PollEntry> wake_on, Deadline deadline, Call call) {
  os::SysResult<size_t> moved;
  const auto attempt = [&] {
    if (closed.load(std::memory_order_relaxed)) return true;
    moved = call();
    return moved || !IsTransient(moved.error());
  };
  if (!attempt() && !poller.Poll(deadline, attempt)) {
    do {
      if (moved.error() != std::errc::interrupted) FERRY_TRY(AwaitReady(os, wake_on, deadline));
    } while (!attempt());
  }
  if (moved && *moved > 0) return *moved;
  if (closed) return ChannelClosed();
  if (moved) return 0;
  if (moved.error() == std::errc::broken_pipe) {
    return Fail(Code::kUnavailable, "the peer closed the connection");
  }
  return Failure(ToError(moved.error()));
}

}  // namespace ferry
