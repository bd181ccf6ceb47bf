#pragma once

#include <memory>

#include "ferry/os.h"

namespace ferry {

// An Os on which sockets and pipes move 1 to 7 bytes at a time, and one call in four is
// interrupted.
std::shared_ptr<const Os> MakeChoppyOs(const Os& inner);

}  // namespace ferry
