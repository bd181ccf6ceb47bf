// What calls and copies cost in memory, system calls and idle time. It replaces operator new, so it
// is a program of its own, and is left out under sanitizers.
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "ferry/forwarding_os.h"
#include "ferry/pattern.h"
#include "ferry/process_stats.h"
#include "ferry/tensor.h"
#include "rpc/server_for_test.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace ferry {
namespace {

TEST(Resources, SmallCallIsOneWriteAndAllocatesNothingOnEitherSide) {
  struct Counting : os::ForwardingSockets {
    using ForwardingSockets::ForwardingSockets;
    os::SysResult<size_t> Send(os::Fd socket, std::span<const Bytes> from) override {
      ++sends;
      return ForwardingSockets::Send(socket, from);
    }
    std::atomic<int> sends = 0;
  } counting(*LinuxOs().sockets);
  Os os = LinuxOs();
  os.sockets = &counting;
  Service service = TestService();
  Must(service.registry.Register(
      "f", [](int, double, std::string_view, const Tensor& tensor) { return tensor.rank(); }));
  const TestServer server(service);
  const Session session = Must(Session::Connect(os, server.server.endpoint()));
  const Function f = Must(session.GetFunction("f"));
  const Tensor tensor = Must(Tensor::Empty(Must(session.GetDevice()), {}, {2, 2}));
  const auto call = [&] { return f(1, 2.0, "text that is too long for a small string", tensor); };
  for (int i = 0; i < 10; ++i) Must(call());

  const int64_t allocations_before = allocations;
  const int sends_before = counting.sends;
  for (int i = 0; i < 1000; ++i) Must(call());
  EXPECT_EQ(allocations - allocations_before, 0);
  EXPECT_EQ(counting.sends - sends_before, 1000);
}

TEST(Resources, IdleSessionWakesNoThread) {
  const TestServer server;
  const Function echo = Must(server.Connect().GetFunction("testing.echo"));
  for (int i = 0; i < 100; ++i) echo.Async(i);
  Must(echo(0));
  EXPECT_TRUE(Eventually([] {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_SELF, &before);
    const std::clock_t cpu_before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    getrusage(RUSAGE_SELF, &after);
    // The one switch is this thread's own sleep.
    return after.ru_nvcsw - before.ru_nvcsw <= 1 &&
           std::clock() - cpu_before < CLOCKS_PER_SEC / 100;
  }));
}

TEST(Resources, CopiesBeyondFourGibibytesTakeNoExtraMemory) {
  constexpr uint64_t kLargest = (uint64_t{4} << 30) + 1;
  if (AvailableMemoryBytes() < int64_t{10} << 30) GTEST_SKIP() << "needs 10 GiB of free memory";
  const TestServer server;
  const Buffer local = CpuDevice(LinuxOs()).Allocate(kLargest);
  const Buffer remote = server.Cpu().Allocate(kLargest);
  const int64_t before = ProcessStats().ResidentBytes();
  ProcessStats().ResetPeak();
  for (const uint64_t size : {(uint64_t{2} << 30) + 1, kLargest}) {
    const MutableBytes host(local.host(), size);
    FillPattern(host, size >> 30);
    Must(remote.device().Upload(host, remote.Slice(0, size)).Wait());
    std::memset(host.data(), 0, host.size());
    Must(remote.device().Download(remote.Slice(0, size), host).Wait());
    EXPECT_EQ(FindPatternMismatch(host, size >> 30), std::nullopt);
  }
  EXPECT_LT(ProcessStats().PeakResidentBytes() - before - static_cast<int64_t>(2 * kLargest),
            32 << 20);
}

}  // namespace
}  // namespace ferry
