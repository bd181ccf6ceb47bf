#pragma once

#include "rpc/peer.h"

namespace ferry {

// Takes over the reference that `handle` stands for.
Function MakeRemoteFunction(std::shared_ptr<Peer> peer, uint64_t handle, std::string name);

}  // namespace ferry
