#include <future>

#include "conformance/suite.h"

namespace ferry::conformance {
namespace {

class ChannelContract : public Contract<ChannelSubject> {
 public:
  using Contract::Contract;

 protected:
  static std::string ReadText(Channel& channel, size_t size) {
    std::string text(size, '\0');
    Must(channel.ReadFully(std::as_writable_bytes(std::span(text)), Soon()));
    return text;
  }

  static Result<size_t> ReadOne(Channel& channel, Deadline deadline) {
    std::byte byte{};
    return channel.Read({&byte, 1}, deadline);
  }

  // More than any channel holds while nobody reads.
  static constexpr size_t kFloodBytes = 64 << 20;

  void NeedFlood() const {
    if (Capped(kFloodBytes) < kFloodBytes) SkipTest("too slow to fill");
  }

  // Writes `data` until a write times out, and says how much went.
  static size_t WriteUntilFull(Channel& channel, Bytes data) {
    for (Bytes rest = data; !rest.empty();) {
      const Result<size_t> count = channel.Write({&rest, 1}, os().clock->After(kMoment));
      if (!count) {
        ExpectError(count, Code::kDeadlineExceeded);
        return data.size() - rest.size();
      }
      rest = rest.subspan(*count);
    }
    AbortTest("the channel took 64 MiB that nobody read");
  }
};

Cases<ChannelContract> cases;

FERRY_CASE(ChannelContract, CarriesBytesBothWays) {
  const auto [client, server] = Must(subject().open());
  Must(client->WriteFully(AsBytes("ping"), Soon()));
  EXPECT_EQ(ReadText(*server, 4), "ping");
  Must(server->WriteFully(AsBytes("pong"), Soon()));
  EXPECT_EQ(ReadText(*client, 4), "pong");
}

FERRY_CASE(ChannelContract, GatheredWriteTakesAPrefixInOrder) {
  const auto [client, server] = Must(subject().open());
  const std::array pieces = {AsBytes(""), AsBytes("ab"), AsBytes(""), AsBytes("cde"), AsBytes("f")};
  const size_t count = Must(client->Write(pieces, Soon()));
  ASSERT_TRUE(count >= 1 && count <= 6) << count;
  client->Close();
  EXPECT_EQ(ReadText(*server, count), std::string("abcdef").substr(0, count));
  EXPECT_EQ(Must(ReadOne(*server, Soon())), 0);
}

FERRY_CASE(ChannelContract, ShortReadLeavesTheRest) {
  const auto [client, server] = Must(subject().open());
  Must(client->WriteFully(AsBytes("abcdef"), Soon()));
  client->Close();
  EXPECT_EQ(ReadText(*server, 2), "ab");
  EXPECT_EQ(ReadText(*server, 4), "cdef");
}

FERRY_CASE(ChannelContract, ReadTimesOutAndStaysUsable) {
  const auto [client, server] = Must(subject().open());
  const Deadline deadline = os().clock->After(kMoment);
  ExpectError(ReadOne(*server, deadline), Code::kDeadlineExceeded);
  EXPECT_TRUE(os().clock->HasPassed(deadline)) << "it gave up early";
  ExpectError(ReadOne(*server, kNoWait), Code::kDeadlineExceeded);
  Must(client->WriteFully(AsBytes("x"), Soon()));
  EXPECT_EQ(ReadText(*server, 1), "x");
}

FERRY_CASE(ChannelContract, PastDeadlineStillMovesWhatItCan) {
  const ChannelPair pair = Must(subject().open());
  Must(pair.client->WriteFully(AsBytes("x"), kNoWait));
  EXPECT_TRUE(Eventually([&] { return ReadOne(*pair.server, kNoWait) == size_t{1}; }));
}

FERRY_CASE(ChannelContract, WriteKeepsNoReference) {
  const auto [client, server] = Must(subject().open());
  std::vector<std::byte> data = MakePattern(Capped(1 << 20), 1);
  const Bytes all = data;
  const size_t count = Must(client->Write({&all, 1}, Soon()));
  FillPattern(data, 2);
  ExpectSameBytes(AsBytes(ReadText(*server, count)), MakePattern(count, 1));
}

FERRY_CASE(ChannelContract, ReclaimedMemoryMayChange) {
  const ChannelPair pair = Must(subject().open());
  std::vector<std::byte> data = MakePattern(Capped(3 << 20), 1);
  InParallel(2, [&](int side) {
    if (side == 0) {
      for (Bytes rest = data; !rest.empty();)
        rest = rest.subspan(Must(pair.client->Lend({&rest, 1}, Soon())));
      Must(pair.client->Reclaim(Soon()));
      FillPattern(data, 2);
      return;
    }
    // The last bytes stay in the channel for a while, which is when a hasty Reclaim would show.
    std::string received = ReadText(*pair.server, data.size() - 100);
    std::this_thread::sleep_for(kMoment);
    received += ReadText(*pair.server, 100);
    ExpectSameBytes(AsBytes(received), MakePattern(data.size(), 1));
  });
}

FERRY_CASE(ChannelContract, StreamsBothWaysAtOnce) {
  const ChannelPair pair = Must(subject().open());
  const size_t size = Capped((9 << 20) + 13);
  InParallel(4, [&](int thread) {
    const int side = thread % 2;
    Channel& channel = side == 0 ? *pair.client : *pair.server;
    if (thread < 2) {
      Must(channel.WriteFully(MakePattern(size, side), Soon()));
    } else {
      ExpectSameBytes(AsBytes(ReadText(channel, size)), MakePattern(size, 1 - side));
    }
  });
}

FERRY_CASE(ChannelContract, FullChannelTimesOutAndLosesNothing) {
  NeedFlood();
  const auto [client, server] = Must(subject().open());
  const size_t written = WriteUntilFull(*client, MakePattern(kFloodBytes, 1));
  ExpectSameBytes(AsBytes(ReadText(*server, written)), MakePattern(written, 1));
  Must(client->WriteFully(AsBytes("end"), Soon()));
  EXPECT_EQ(ReadText(*server, 3), "end");
}

FERRY_CASE(ChannelContract, CloseIsSeenAfterTheData) {
  const auto [client, server] = Must(subject().open());
  Must(server->WriteFully(AsBytes("last words"), Soon()));
  server->Close();
  EXPECT_EQ(ReadText(*client, 10), "last words");
  EXPECT_EQ(Must(ReadOne(*client, Soon())), 0);
  EXPECT_EQ(Must(ReadOne(*client, Soon())), 0);
}

FERRY_CASE(ChannelContract, DestructionClosesIt) {
  auto [client, server] = Must(subject().open());
  client.reset();
  EXPECT_EQ(Must(ReadOne(*server, Soon())), 0);
}

FERRY_CASE(ChannelContract, CloseWakesItsOwnReader) {
  const ChannelPair pair = Must(subject().open());
  auto reader = std::async(std::launch::async, [&] { return ReadOne(*pair.client, Soon()); });
  EXPECT_EQ(reader.wait_for(kMoment), std::future_status::timeout);
  pair.client->Close();
  ExpectError(reader.get(), Code::kCancelled);
}

FERRY_CASE(ChannelContract, CloseWakesItsOwnWriter) {
  NeedFlood();
  const ChannelPair pair = Must(subject().open());
  const std::vector<std::byte> data(kFloodBytes);
  WriteUntilFull(*pair.client, data);
  auto writer =
      std::async(std::launch::async, [&] { return pair.client->WriteFully(data, Soon()); });
  EXPECT_EQ(writer.wait_for(kMoment), std::future_status::timeout);
  pair.client->Close();
  ExpectError(writer.get(), Code::kCancelled);
}

FERRY_CASE(ChannelContract, UseAfterCloseFails) {
  const auto [client, server] = Must(subject().open());
  client->Close();
  client->Close();
  ExpectError(ReadOne(*client, Soon()), Code::kCancelled);
  ExpectError(client->WriteFully(AsBytes("x"), Soon()), Code::kCancelled);
}

FERRY_CASE(ChannelContract, WritingToAGonePeerFailsWithoutASignal) {
  auto [client, server] = Must(subject().open());
  server.reset();
  const Status written = client->WriteFully(std::vector<std::byte>(kFloodBytes), Soon());
  ASSERT_FALSE(written.has_value());
  EXPECT_NE(written.error().code, Code::kDeadlineExceeded);
}

}  // namespace

void Register(const ChannelSubject& subject) { cases.Register("channel", subject); }

}  // namespace ferry::conformance
