#pragma once

#include "ferry/channel.h"
#include "os/descriptor.h"

namespace ferry {

// Over a connected TCP or Unix socket.
ChannelPtr MakeSocketChannel(const Os& os, UniqueFd socket, std::string peer);

}  // namespace ferry
