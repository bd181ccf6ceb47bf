// Channels that stand in for a peer, or between two.
#pragma once

#include <string>

#include "ferry/channel.h"

namespace ferry {

struct ChannelPair {
  ChannelPtr client;
  ChannelPtr server;
};

// Both ends of a connection to a listener on `endpoint`, which lasts no longer.
Result<ChannelPair> ConnectedPair(const Os& os, const Endpoint& endpoint);
Result<ChannelPair> PipePair(const Os& os);

// Callbacks that lead to `inner`. Change them before making a CallbackChannel, to plant a fault.
ChannelCallbacks CallbacksOver(ChannelPtr inner);

// A peer that has said `script` and closed. What it is told is appended to `heard`.
ChannelPtr ScriptedPeer(const Os& os, std::string script, std::string* heard = nullptr);

}  // namespace ferry
