// Two rings in a segment that both processes map.
//
// The server makes the segment, with its size sealed, and passes it over the Unix socket that the
// client dialled, together with one end of a socket pair. A reader with nothing to read sleeps on
// the first socket and a writer with no room on the second, and the other side rings it with a
// byte. Their closing tells of the peer's death.
#pragma once

#include <atomic>

#include "ferry/channel.h"
#include "os/descriptor.h"

namespace ferry {

// The peer can write all of this at any time. Each side keeps its own position in private memory,
// and checks the other's whenever it reads it.
struct ShmSegment {
  static constexpr uint32_t kMagic = 0x66720001;  // the low half is the version
  static constexpr uint32_t kRingBytes = 1 << 20;

  // On cache lines of their own, and in pairs, since neighbours are prefetched together.
  struct alignas(128) Word : std::atomic<uint32_t> {};

  // Positions count bytes, and wrap.
  struct Ring {
    Word written;
    Word read;
    Word reader_sleeps;
    Word writer_sleeps;
    alignas(4096) std::array<std::byte, kRingBytes> data;
  };

  Word magic;
  Ring to_server;
  Ring to_client;
};

// The server's side. Does not wait for the client.
Result<ChannelPtr> OfferSharedMemory(const Os& os, UniqueFd socket, std::string peer);
// The client's side.
Result<ChannelPtr> JoinSharedMemory(const Os& os, UniqueFd socket, std::string peer,
                                    Deadline deadline);

}  // namespace ferry
