#include <spawn.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "os/linux.h"

namespace ferry::os {
namespace {

static_assert(static_cast<int>(Signal::kInterrupt) == SIGINT &&
              static_cast<int>(Signal::kKill) == SIGKILL &&
              static_cast<int>(Signal::kTerminate) == SIGTERM);

// Holds a pidfd, so that a signal can never reach a later process with the same number.
class LinuxChild final : public Child {
 public:
  LinuxChild(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(pidfd) {}
  ~LinuxChild() override {
    Send(Signal::kKill);
    Wait(kNever);
    close(pidfd_);
  }

  int id() const override { return pid_; }

  std::optional<ExitStatus> Wait(Deadline deadline) override {
    while (!exit_) {
      PollEntry entry{pidfd_};
      if (LinuxOs().descriptors->Poll({&entry, 1}, deadline) == 0) break;
      if (!entry.ready) continue;
      int status = 0;  // stays so in a program that ignores SIGCHLD
      waitpid(pid_, &status, WNOHANG);
      exit_ =
          WIFSIGNALED(status) ? ExitStatus{0, WTERMSIG(status)} : ExitStatus{WEXITSTATUS(status)};
    }
    return exit_;
  }

  void Send(Signal signal) override {
    syscall(SYS_pidfd_send_signal, pidfd_, static_cast<int>(signal), nullptr, 0);
  }

 private:
  const pid_t pid_;
  const Fd pidfd_;
  std::optional<ExitStatus> exit_;
};

SysResult<pid_t> SpawnProcess(const SpawnOptions& options) {
  std::vector<char*> arguments;
  arguments.reserve(options.command.size() + 1);
  for (const std::string& word : options.command)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Duplicating a descriptor onto itself clears its close-on-exec flag.
  for (const auto [ours, theirs] : options.descriptors) {
    posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  const int group_flag = options.own_process_group ? POSIX_SPAWN_SETPGROUP : 0;
  posix_spawnattr_setflags(&attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | group_flag));

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return Errno(error);
  return pid;
}

class LinuxProcesses final : public Processes {
 public:
  SysResult<std::unique_ptr<Child>> Spawn(const SpawnOptions& options) override {
    if (options.command.empty()) return Errno(EINVAL);
    const pid_t pid = FERRY_TRY(SpawnProcess(options));
    const SysResult<Fd> pidfd = Checked<Fd>(syscall(SYS_pidfd_open, pid, 0));
    if (pidfd) return std::make_unique<LinuxChild>(pid, *pidfd);
    if (pidfd.error() != std::errc::no_such_process) {
      kill(pid, SIGKILL);
      waitpid(pid, nullptr, 0);
    }
    return tl::unexpected(pidfd.error());
  }

  SysResult<Fd> Watch(std::span<const Signal> signals) override {
    sigset_t set;
    sigemptyset(&set);
    for (const Signal signal : signals) sigaddset(&set, static_cast<int>(signal));
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    return Checked<Fd>(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  std::optional<std::string> Environment(const std::string& name) override {
    const char* value = std::getenv(name.c_str());
    return value == nullptr ? std::nullopt : std::optional<std::string>(value);
  }

  uint32_t User() override { return geteuid(); }
  uint32_t CoreCount() override { return std::thread::hardware_concurrency(); }

  void FillRandom(MutableBytes into) override {
    while (!into.empty()) {
      const ssize_t filled = getrandom(into.data(), into.size(), 0);
      if (filled < 0 && errno != EINTR) std::abort();  // a guessable key would be worse
      into = into.subspan(static_cast<size_t>(std::max<ssize_t>(filled, 0)));
    }
  }
};

}  // namespace

Processes* MakeLinuxProcesses() { return new LinuxProcesses; }

}  // namespace ferry::os
