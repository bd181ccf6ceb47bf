#include <sys/msg.h>

#include "os/linux.h"

namespace ferry::os {
namespace {

// The kernel's sizes leave out the type that starts each message.
constexpr size_t kTypeBytes = sizeof(long);

class LinuxQueues final : public Queues {
 public:
  SysResult<int> Open(int32_t key, bool create) override {
    return Checked<int>(msgget(key, create ? IPC_CREAT | 0600 : 0));
  }

  SysStatus Send(int queue, Bytes message) override {
    if (message.size() < kTypeBytes) return Errno(EINVAL);
    return Checked(msgsnd(queue, message.data(), message.size() - kTypeBytes, IPC_NOWAIT));
  }

  SysResult<size_t> Receive(int queue, MutableBytes into) override {
    if (into.size() < kTypeBytes) return Errno(EINVAL);
    const ssize_t body = msgrcv(queue, into.data(), into.size() - kTypeBytes, 0, IPC_NOWAIT);
    return FERRY_TRY(Checked<size_t>(body)) + kTypeBytes;
  }

  SysStatus Remove(int queue) override { return Checked(msgctl(queue, IPC_RMID, nullptr)); }
};

}  // namespace

Queues* MakeLinuxQueues() { return new LinuxQueues; }

}  // namespace ferry::os
