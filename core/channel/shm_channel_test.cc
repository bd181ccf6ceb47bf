#include "channel/shm_channel.h"

#include <fstream>
#include <random>

#include "ferry/process_stats.h"
#include "ferry/relays.h"
#include "ferry/scratch_directory.h"
#include "ferry/subprocess.h"
#include "ferry/testing.h"

namespace ferry {
namespace {

const Os& os() { return LinuxOs(); }
Deadline Soon() { return os().clock->After(kPatience); }
std::array<UniqueFd, 2> SocketPair() { return Must(Own(os(), "pair", os().sockets->MakePair())); }

// A server's channel, and the bare segment that its client would get.
struct Exposed {
  Exposed() {
    auto [theirs, ours] = SocketPair();
    server = Must(OfferSharedMemory(os(), std::move(theirs), "test"));
    for (const os::Fd fd : Must(While("receive", os().sockets->ReceiveDescriptors(ours.get()))))
      held.emplace_back(os(), fd);
    mapping = std::make_unique<Mapping>(
        os(), Must(While("map", os().memory->MapShared(held[0].get(), sizeof(ShmSegment)))));
    held.push_back(std::move(ours));
  }
  ShmSegment& segment() const { return *reinterpret_cast<ShmSegment*>(mapping->bytes().data()); }

  ChannelPtr server;
  std::vector<UniqueFd> held;
  std::unique_ptr<Mapping> mapping;
};

TEST(SharedMemory, ImpossiblePositionsAreAnError) {
  const Exposed exposed;
  std::byte byte{};
  exposed.segment().to_server.written.store(ShmSegment::kRingBytes + 1);
  ExpectError(exposed.server->Read({&byte, 1}, Soon()), Code::kDataLoss, "corrupted");
  exposed.segment().to_client.read.store(1);
  ExpectError(exposed.server->WriteFully({&byte, 1}, Soon()), Code::kDataLoss, "corrupted");
}

TEST(SharedMemory, ScribblingNeverLeadsOutOfBounds) {
  const Exposed exposed;
  std::mt19937 random(1);
  std::vector<std::byte> memory(size_t{3} * ShmSegment::kRingBytes);
  std::array<uint32_t, 2> moved = {0, 0};
  for (int round = 0; round < 300; ++round) {
    const auto near = [&](uint32_t position) {
      return static_cast<uint32_t>(position + (random() % (3 << 20)) - (3 << 19));
    };
    exposed.segment().to_server.written.store(near(moved[0]));
    exposed.segment().to_client.read.store(near(moved[1]));
    exposed.segment().to_client.reader_sleeps.store(static_cast<uint32_t>(random()));
    const Bytes all = memory;
    const std::array counts = {exposed.server->Read(memory, kNoWait).value_or(0),
                               exposed.server->Write({&all, 1}, kNoWait).value_or(0)};
    for (size_t i = 0; i < 2; ++i) {
      ASSERT_LE(counts[i], ShmSegment::kRingBytes);
      moved[i] += static_cast<uint32_t>(counts[i]);
    }
  }
  EXPECT_GT(std::min(moved[0], moved[1]), 0);
}

TEST(SharedMemory, ClientRefusesASegmentThatCouldShrinkOrIsShort) {
  const ScratchDirectory scratch;
  std::ofstream(scratch / "plain") << std::string(sizeof(ShmSegment), '\0');
  const std::array segments = {
      Must(Own(os(), "open",
               os().files->Open(os::kCurrentDirectory, scratch / "plain", os::OpenMode::kRead))),
      Must(Own(os(), "memfd", os().memory->MakeSegment(4096)))};
  for (const UniqueFd& segment : segments) {
    auto [server, client] = SocketPair();
    Must(While("send", os().sockets->SendDescriptors(server.get(),
                                                     std::array{segment.get(), server.get()})));
    ExpectError(JoinSharedMemory(os(), std::move(client), "test", Soon()), Code::kDataLoss,
                "sealed");
  }
}

TEST(SharedMemory, NoticesAKilledPeerWhichLeavesNothing) {
  const std::string uri = "shm://" + RandomHex(os(), 8);
  const int64_t descriptors = ProcessStats().Descriptors();
  {
    const Subprocess server =
        Must(Subprocess::Start(os(), {SiblingProgram("ferry"), "serve", uri}));
    const ChannelPtr channel = Must(Dial(os(), Must(server.ReadEndpoint(kPatience)), Soon()));
    server.child().Send(os::Signal::kKill);
    std::byte byte{};
    EXPECT_EQ(Must(channel->Read({&byte, 1}, Soon())), 0);
  }
  EXPECT_EQ(ProcessStats().Descriptors(), descriptors);
  Must(Listen(os(), Must(Endpoint::Parse(uri))));
}

}  // namespace
}  // namespace ferry
