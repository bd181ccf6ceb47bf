#pragma once

#include "ferry/channel.h"
#include "os/descriptor.h"

namespace ferry {

struct PipeOptions {
  std::string peer;
  // Whether bytes that have left the pipe are sure to have been copied.
  bool may_lend = false;
  // The process at the other end, if it is ours. Closing the channel ends it.
  std::unique_ptr<os::Child> child = nullptr;
};

Result<ChannelPtr> MakePipeChannel(const Os& os, UniqueFd reading, UniqueFd writing,
                                   PipeOptions options);

// Starts the command of an exec: or pipe: endpoint.
Result<ChannelPtr> SpawnChild(const Os& os, const Endpoint& endpoint);

}  // namespace ferry
