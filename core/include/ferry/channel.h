// Byte streams, and the ways to get one.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ferry/os.h"
#include "ferry/uri.h"

namespace ferry {

// An ordered byte stream. One reader and one writer may use it at the same time.
//
// Read and Write wait until they can move at least one byte, and say how many they moved. At the
// deadline they fail with kDeadlineExceeded, having moved nothing, and the channel stays usable.
// With a deadline already past they still move what they can at once.
class Channel {
 public:
  virtual ~Channel() = default;

  // Zero means that the peer has closed and all that it wrote has been read. `into` is not empty.
  virtual Result<size_t> Read(MutableBytes into, Deadline deadline) = 0;
  // Takes a prefix of the pieces, which are not all empty, and keeps no reference to them.
  virtual Result<size_t> Write(std::span<const Bytes> pieces, Deadline deadline) = 0;
  // From any thread, any number of times. Calls that are blocked return, and later ones fail.
  virtual void Close() = 0;
  // The other end, for messages.
  virtual std::string peer() const = 0;

  // As Write, but the channel may go on referring to the last piece. That must then stay as it is
  // until Reclaim has succeeded or the peer is known to have read it.
  virtual Result<size_t> Lend(std::span<const Bytes> pieces, Deadline deadline) {
    return Write(pieces, deadline);
  }
  // Waits until nothing lent is referred to. For the writer to call.
  virtual Status Reclaim(Deadline /*deadline*/) { return {}; }

  // Whether Lend ever does that.
  virtual bool lends() const { return false; }

  // Fails with kUnavailable if the stream ends before the first byte, and kDataLoss if later.
  Status ReadFully(MutableBytes into, Deadline deadline);
  Status WriteFully(Bytes from, Deadline deadline);
};

using ChannelPtr = std::unique_ptr<Channel>;

class Listener {
 public:
  virtual ~Listener() = default;
  // Never waits for anything that a connected peer could withhold.
  virtual Result<ChannelPtr> Accept(Deadline deadline) = 0;
  // From any thread. Accept then fails with kCancelled.
  virtual void Close() = 0;
  // With the port really bound.
  virtual const Endpoint& endpoint() const = 0;
};

// Connects to the endpoint, or starts its command. No handshake is made.
Result<ChannelPtr> Dial(const Os& os, const Endpoint& endpoint, Deadline deadline);

// For tcp, unix and shm. The last two admit only processes of the same user.
Result<std::unique_ptr<Listener>> Listen(const Os& os, const Endpoint& endpoint);

// Over a connected socket, given twice, or the ends of two pipes, which become non-blocking. Takes
// ownership of the descriptors, even when it fails.
Result<ChannelPtr> DescriptorChannel(const Os& os, os::Fd read_fd, os::Fd write_fd);

// A transport of the caller's own. `send` and `receive` behave as Channel's Write and Read.
struct ChannelCallbacks {
  std::function<Result<size_t>(Bytes from, Deadline deadline)> send;
  std::function<Result<size_t>(MutableBytes into, Deadline deadline)> receive;
  // Optional. Called once, perhaps while the other two are running.
  std::function<void()> close = nullptr;
};
ChannelPtr CallbackChannel(const Os& os, ChannelCallbacks callbacks);

// Which end of a conversation this is: the one that dialled, or the one that answered.
enum class Role : uint8_t { kClient, kServer };

// Records all that passes through `inner` in a file for `ferry trace`.
Result<ChannelPtr> TracingChannel(const Os& os, ChannelPtr inner, Role role,
                                  const std::string& path);

}  // namespace ferry
