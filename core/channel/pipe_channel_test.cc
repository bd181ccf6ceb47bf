#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "ferry/forwarding_os.h"
#include "ferry/process_stats.h"
#include "ferry/scratch_directory.h"
#include "ferry/session.h"
#include "ferry/testing.h"

namespace ferry {
namespace {

class PipeChild : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(ProcessStats().Descriptors(), descriptors_);
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child is left";
  }

  std::string Script(const std::string& text, bool executable = true) {
    const std::string path = scratch_ / "child";
    std::ofstream(path) << text;
    if (executable) std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return "pipe:" + path;
  }

  static Result<Session> Connect(const std::string& uri, Duration timeout = kPatience) {
    return Session::Connect(LinuxOs(), uri, {.timeout = timeout});
  }

 private:
  ScratchDirectory scratch_;
  int64_t descriptors_ = ProcessStats().Descriptors();
};

TEST_F(PipeChild, Missing) {
  ExpectError(Connect("pipe:/no/such/program"), Code::kNotFound, "No such file");
}
TEST_F(PipeChild, NotExecutable) {
  ExpectError(Connect(Script("#!/bin/sh\n", false)), Code::kPermissionDenied, "not executable");
}
TEST_F(PipeChild, MissingInterpreter) {
  ExpectError(Connect(Script("#!/no/such/shell\n")), Code::kNotFound, "interpreter");
}
TEST_F(PipeChild, Crashes) {
  ExpectError(Connect(Script("#!/bin/sh\nkill -9 $$\n")), Code::kAborted, "signal 9");
}
TEST_F(PipeChild, Fails) { ExpectError(Connect("exec:false"), Code::kAborted, "status 1"); }
TEST_F(PipeChild, LeavesAtOnce) { ExpectError(Connect("exec:true"), Code::kUnavailable, "closed"); }
TEST_F(PipeChild, StaysSilent) {
  ExpectError(Connect("exec:sleep 600", std::chrono::milliseconds(20)), Code::kDeadlineExceeded);
}
TEST_F(PipeChild, PrintsABanner) {
  ExpectError(Connect("exec:echo Welcome to the board"), Code::kDataLoss, "Welcome to");
}

TEST_F(PipeChild, CannotBeForked) {
  struct NoForks : os::ForwardingProcesses {
    using ForwardingProcesses::ForwardingProcesses;
    os::SysResult<std::unique_ptr<os::Child>> Spawn(const os::SpawnOptions& /*options*/) override {
      return tl::unexpected(std::errc::resource_unavailable_try_again);
    }
  } no_forks(*LinuxOs().processes);
  Os os = LinuxOs();
  os.processes = &no_forks;
  ExpectError(Session::Connect(os, "exec:true"), Code::kResourceExhausted, "no new process");
}

TEST_F(PipeChild, ServesThroughARelay) {
  const Session session =
      Must(Connect(fmt::format("exec:sh -c 'cat | \"{}\" | cat'", SiblingProgram("ferry-worker"))));
  EXPECT_EQ(Must(Must(session.Get<int(int)>("rpc.test.addone"))(1)), 2);
}

}  // namespace
}  // namespace ferry
