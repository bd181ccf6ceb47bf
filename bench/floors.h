// The floors: the same traffic between two processes, with nothing but system calls.
#pragma once

#include "bench/transport.h"
#include "ferry/uri.h"

namespace ferry::bench {

// Both sides poll without ever sleeping. A pipe is 1 MiB and is filled with vmsplice. Shared memory
// is one cache line each way for a call, and a ring of 1 MiB for a copy.
Result<std::shared_ptr<Transport>> MakePollingFloor(Endpoint::Scheme scheme);

// A plain blocking TCP socket.
Result<std::shared_ptr<Transport>> MakeSleepingFloor();

// memcpy, within this process.
std::shared_ptr<Transport> MakeLocalFloor();

}  // namespace ferry::bench
