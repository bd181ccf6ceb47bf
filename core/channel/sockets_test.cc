#include <filesystem>
#include <fstream>

#include "channel/stream.h"
#include "ferry/forwarding_os.h"
#include "ferry/process_stats.h"
#include "ferry/relays.h"
#include "ferry/scratch_directory.h"
#include "ferry/testing.h"
#include "os/descriptor.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;
using Scheme = Endpoint::Scheme;

Deadline Soon() { return LinuxOs().clock->After(kPatience); }

TEST(Tcp, TriesEveryAddressOfAHost) {
  struct TwoAddresses : os::ForwardingSockets {
    using ForwardingSockets::ForwardingSockets;
    Result<std::vector<os::SocketAddress>> Resolve(const std::string& /*host*/, uint16_t port,
                                                   Deadline /*deadline*/) override {
      return std::vector<os::SocketAddress>{{os::SocketAddress::Family::kIpv6, "::1", port},
                                            {.host = "127.0.0.2", .port = port}};
    }
  } two_addresses(*LinuxOs().sockets);
  Os os = LinuxOs();
  os.sockets = &two_addresses;
  auto listener = Must(Listen(LinuxOs(), {.address = "127.0.0.2"}));
  const Endpoint localhost{.address = "localhost", .port = listener->endpoint().port};
  Must(Dial(os, localhost, Soon()));
  Must(listener->Accept(Soon()));
  listener.reset();
  ExpectError(Dial(os, localhost, Soon()), Code::kUnavailable, "refused");
}

TEST(Tcp, PortIsRefusedWhileTakenAndFreeAtOnceAfter) {
  auto listener = Must(Listen(LinuxOs(), {.address = "localhost"}));
  const Endpoint endpoint = listener->endpoint();
  ExpectError(Listen(LinuxOs(), endpoint), Code::kAlreadyExists, "in use");
  const ChannelPtr client = Must(Dial(LinuxOs(), endpoint, Soon()));
  Must(listener->Accept(Soon()));
  listener.reset();
  Must(Listen(LinuxOs(), endpoint));
}

TEST(UnixSocket, IsItsOwnersAloneAndIsRemoved) {
  const ScratchDirectory scratch;
  const Endpoint endpoint{Scheme::kUnix, scratch / "socket"};
  auto listener = Must(Listen(LinuxOs(), endpoint));
  EXPECT_EQ(fs::status(endpoint.address).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  ExpectError(Listen(LinuxOs(), endpoint), Code::kAlreadyExists);
  EXPECT_TRUE(fs::exists(endpoint.address));
  listener.reset();
  EXPECT_FALSE(fs::exists(endpoint.address));
}

TEST(UnixSocket, ReplacesAStaleSocketButNoOtherFile) {
  const ScratchDirectory scratch;
  const auto family = os::SocketAddress::Family::kUnix;
  Must(While("bind", LinuxOs().sockets->Bind(
                         Must(Own(LinuxOs(), "open", LinuxOs().sockets->Open(family))).get(),
                         {family, scratch / "stale"})));
  Must(Listen(LinuxOs(), {Scheme::kUnix, scratch / "stale"}));
  std::ofstream(scratch / "data") << "kept";
  ExpectError(Listen(LinuxOs(), {Scheme::kUnix, scratch / "data"}), Code::kAlreadyExists);
  EXPECT_EQ(fs::file_size(scratch / "data"), 4);
}

TEST(LocalSockets, AdmitNoOtherUser) {
  struct Strangers : os::ForwardingSockets {
    using ForwardingSockets::ForwardingSockets;
    os::SysResult<uint32_t> PeerUser(os::Fd /*socket*/) override {
      return LinuxOs().processes->User() + 1;
    }
  } strangers(*LinuxOs().sockets);
  Os wary = LinuxOs();
  wary.sockets = &strangers;
  const auto listener = Must(Listen(wary, {Scheme::kShm, RandomHex(wary, 8)}));
  ExpectError(Dial(wary, listener->endpoint(), Soon()), Code::kPermissionDenied, "another user");
  ExpectError(listener->Accept(kNoWait), Code::kDeadlineExceeded);
}

TEST(InputBuffer, TakesMemoryOnlyAsBytesArrive) {
  const ChannelPtr peer = ScriptedPeer(LinuxOs(), std::string(300'000, 'x'));
  InputBuffer input(*peer);
  // Believing this claim would fail for want of memory instead.
  ExpectError(input.Fill(uint64_t{1} << 60, Soon()), Code::kDataLoss, "truncated");
  EXPECT_EQ(input.buffered().size(), 300'000);
}

}  // namespace
}  // namespace ferry
