// The handshake, from each side.
#pragma once

#include "ferry/channel.h"
#include "wire/handshake.h"

namespace ferry {

Status GreetServer(Channel& channel, const wire::ClientRequest& request, const Limits& limits,
                   Deadline deadline);

// Answers a client, and returns what it asked for if it knew the key.
Result<wire::ClientRequest> AdmitClient(Channel& channel, std::string_view key,
                                        const Limits& limits, Deadline deadline);

}  // namespace ferry
