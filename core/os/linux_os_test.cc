#include <csignal>

#include "ferry/scratch_directory.h"
#include "ferry/testing.h"
#include "os/backstop.h"
#include "os/descriptor.h"

namespace ferry {
namespace {

const Os& os() { return LinuxOs(); }

TEST(Clock, DeadlinesSaturate) {
  EXPECT_EQ(os().clock->After(kForever - Duration(1)), kNever);
  EXPECT_EQ(os().clock->After(Duration(-5)), kNoWait);
  EXPECT_EQ(os().clock->Until(kNoWait), Duration::zero());
}

TEST(Threads, MutexExcludesAndLocalsAreApart) {
  Mutex mutex(os());
  int count = 0;
  InParallel(4, [&](int thread) {
    EXPECT_EQ(std::exchange(os().threads->Local(&count), &thread), nullptr);
    for (int i = 0; i < 20'000; ++i) {
      const Lock lock(mutex);
      ++count;
    }
    EXPECT_EQ(os().threads->Local(&count), &thread);
  });
  EXPECT_EQ(count, 80'000);
}

TEST(Backstop, RunsWhenArmedAndAsOftenAsItAsks) {
  std::atomic<int> runs = 0;
  Backstop backstop(os(), [&](bool /*hurried*/) { return ++runs < 3; });
  backstop.Arm();
  EXPECT_TRUE(Eventually([&] { return runs == 3; }));
  SleepUntil(os(), os().clock->After(5 * Backstop::kTick));
  EXPECT_EQ(runs, 3);
}

TEST(Descriptors, BrokenPipeIsAnErrorAndLeavesNoSignal) {
  auto [reading, writing] = Must(Own(os(), "pipe", os().descriptors->MakePipe()));
  reading = {};
  EXPECT_EQ(WriteFully(os(), writing.get(), AsBytes("x")).error(), std::errc::broken_pipe);
  EXPECT_EQ(os().descriptors->Lend(writing.get(), AsBytes("x")).error(), std::errc::broken_pipe);
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT_EQ(sigismember(&blocked, SIGPIPE), 0);
}

TEST(Files, LockLastsAsLongAsItsDescriptor) {
  const ScratchDirectory scratch;
  const auto open = [&] {
    return Must(
        Own(os(), "open",
            os().files->Open(os::kCurrentDirectory, scratch.path(), os::OpenMode::kDirectory)));
  };
  UniqueFd first = open();
  const UniqueFd second = open();
  EXPECT_TRUE(os().files->TryLock(first.get()));
  EXPECT_FALSE(os().files->TryLock(second.get()));
  first = {};
  EXPECT_TRUE(os().files->TryLock(second.get()));
}

TEST(Processes, ReportsHowAChildEnded) {
  const auto spawn = [](std::vector<std::string> command) {
    return Must(While("spawn", os().processes->Spawn({std::move(command)})));
  };
  EXPECT_EQ(spawn({"sh", "-c", "exit 3"})->Wait(kNever).value_or(os::ExitStatus()).code, 3);
  const auto sleeper = spawn({"sleep", "600"});
  EXPECT_FALSE(sleeper->Wait(kNoWait).has_value());
  sleeper->Send(os::Signal::kTerminate);
  EXPECT_EQ(sleeper->Wait(kNever).value_or(os::ExitStatus()).signal, SIGTERM);
}

TEST(Libraries, FindsSymbols) {
  const auto library = Must(os().libraries->Load("libm.so.6"));
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(library->Find("cos"))(0), 1);
  EXPECT_EQ(library->Find("no_such_symbol"), nullptr);
  ExpectError(os().libraries->Load("libnone.so"), Code::kNotFound, "libnone.so");
}

TEST(Queues, CarryMessagesWithoutBlocking) {
  const int queue = Must(While("msgget", os().queues->Open(/*IPC_PRIVATE*/ 0, /*create=*/true)));
  const std::array<long, 2> sent = {1, 42};
  std::array<long, 4> received{};
  const MutableBytes into = std::as_writable_bytes(std::span(received));
  EXPECT_TRUE(os().queues->Send(queue, std::as_bytes(std::span(sent))));
  EXPECT_EQ(os().queues->Receive(queue, into).value_or(0), sizeof(sent));
  EXPECT_EQ(received[1], 42);
  EXPECT_EQ(os().queues->Receive(queue, into).error(), std::errc::no_message);
  EXPECT_TRUE(os().queues->Remove(queue));
}

}  // namespace
}  // namespace ferry
