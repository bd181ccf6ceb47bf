#pragma once

#include <cstdint>

namespace ferry {

// What one side accepts from its peer. Anything larger is refused before memory is taken for it.
struct Limits {
  // The key text of a handshake, options included.
  uint32_t key_bytes_max = 4096;
  // One call or reply. Tensor copies are streamed, so they are exempt.
  uint64_t frame_bytes_max = (uint64_t{4} << 30) + (1 << 20);
  uint32_t arguments_max = 16384;
  uint32_t rank_max = 64;
  // One uploaded or downloaded file.
  uint64_t file_bytes_max = uint64_t{4} << 30;
  // Sessions of one server at a time.
  uint32_t sessions_max = 1024;
  // Live handles of one session.
  uint32_t handles_max = 1 << 20;
};

}  // namespace ferry
