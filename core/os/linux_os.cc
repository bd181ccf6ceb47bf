#include "os/linux.h"

namespace ferry {

const Os& LinuxOs() {
  static const Os linux_os = {
      .clock = os::MakeLinuxClock(),
      .threads = os::MakeLinuxThreads(),
      .descriptors = os::MakeLinuxDescriptors(),
      .sockets = os::MakeLinuxSockets(),
      .files = os::MakeLinuxFiles(),
      .memory = os::MakeLinuxMemory(),
      .processes = os::MakeLinuxProcesses(),
      .libraries = os::MakeLinuxLibraries(),
      .queues = os::MakeLinuxQueues(),
  };
  return linux_os;
}

}  // namespace ferry
