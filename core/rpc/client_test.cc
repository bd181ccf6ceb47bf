// The client against servers that are not what it hoped for.
#include <algorithm>
#include <future>

#include "ferry/pattern.h"
#include "ferry/process_stats.h"
#include "ferry/relays.h"
#include "ferry/subprocess.h"
#include "ferry/tensor.h"
#include "rpc/server_for_test.h"
#include "wire/handshake.h"
#include "wire/packet.h"

namespace ferry {
namespace {

using std::chrono::milliseconds;
using wire::Item;
using wire::Opcode;

const Os& os() { return LinuxOs(); }
Deadline Soon() { return os().clock->After(kPatience); }

std::string Return(std::initializer_list<Item> items) {
  ByteWriter out;
  wire::Encode(Dialect::kFfi, {Opcode::kReturn, items}, out);
  return out.Flatten();
}

// The replies to Init and to the question about the packet limit.
std::string Opening() { return Return({Item()}) + Return({Item::Pointer(0)}); }

// Connects to something that says `answer`, and then closes or stays.
Result<Session> ConnectToImpostor(const std::string& answer, bool stays = true) {
  const auto listener = Must(Listen(os(), {.address = "127.0.0.1"}));
  auto impostor = std::async(std::launch::async, [&] {
    ChannelPtr channel = Must(listener->Accept(Soon()));
    Must(channel->WriteFully(AsBytes(answer), Soon()));
    return stays ? std::move(channel) : nullptr;
  });
  auto session = Session::Connect(
      os(), listener->endpoint(),
      {.timeout = answer.empty() && stays ? Duration(milliseconds(200)) : kPatience});
  impostor.get();
  return session;
}

TEST(Client, NamesTheLikelyMixUp) {
  ExpectError(ConnectToImpostor("HTTP/1.1 400 Bad Request\r\n"), Code::kDataLoss, "speaks HTTP");
  ExpectError(ConnectToImpostor("SSH-2.0-OpenSSH\r\n"), Code::kDataLoss, "speaks SSH");
  ExpectError(ConnectToImpostor(wire::EncodeGreeting({wire::Magic::kTracker})),
              Code::kFailedPrecondition, "is a tracker");
  ExpectError(ConnectToImpostor(wire::EncodeGreeting({wire::Magic::kKeyInUse})),
              Code::kAlreadyExists, "proxy");
  ExpectError(ConnectToImpostor(wire::EncodeGreeting({wire::Magic::kKeyRefused})),
              Code::kUnauthenticated, "?key=");
  ExpectError(ConnectToImpostor(""), Code::kDeadlineExceeded, "tcp://127.0.0.1");
  const Result<Session> closed = ConnectToImpostor("", /*stays=*/false);
  ExpectError(closed, closed.error().code, "handshake with tcp://127.0.0.1");
  ExpectError(closed, closed.error().code, "may be a tracker");
}

TEST(Client, RefusesAServerOfAnotherDialectThanAsked) {
  ExpectError(Session::Attach(os(), ScriptedPeer(os(), Opening()), {.dialect = Dialect::kLegacy}),
              Code::kFailedPrecondition, "speaks the ffi");
}

TEST(Client, TellsTruncationAtEveryOffsetFromAnOrderlyClose) {
  ByteWriter out;
  wire::Encode(Dialect::kFfi, {.opcode = Opcode::kCopyAck, .copy_bytes = 5}, out);
  const std::string download = out.Flatten() + "hello";
  const std::string call = Return({Item::Int(65), Item::Text("hello")});
  for (const bool is_call : {true, false}) {
    const std::string& frame = is_call ? call : download;
    for (size_t cut = 0; cut <= frame.size(); ++cut) {
      const std::string exists = is_call ? "" : Return({Item::Int(1)});
      const Session session = Must(Session::Attach(
          os(), ScriptedPeer(
                    os(), Opening() + exists + Return({Item::Pointer(1)}) + frame.substr(0, cut))));
      const Status outcome = is_call ? Must(session.Get<void()>("f"))()
                                     : Must(Tensor::Empty(Must(session.GetDevice()), {}, {5}))
                                           .CopyTo(std::vector<uint8_t>(5));
      if (cut == frame.size()) {
        Must(outcome);
      } else {
        ExpectError(outcome, cut == 0 ? Code::kUnavailable : Code::kDataLoss,
                    cut == 0 ? "closed" : "truncated");
      }
    }
  }
}

TEST(Client, MalformedRepliesAreErrors) {
  const Shape negative = {-1};
  const std::vector<std::string> replies = {
      Return({}), Return({Item::Text("no tag"), Item()}), std::string(12, '\xff'),
      Return({Item::Int(7), Item::Tensor({.extents = wire::TensorDescriptor::ExtentsOf(negative)}),
              Item::Pointer(1)}),
      Return({Item::Int(7), Item::Tensor({.byte_offset = UINT64_MAX}), Item::Pointer(1)})};
  for (const std::string& reply : replies) {
    const Session session = Must(
        Session::Attach(os(), ScriptedPeer(os(), Opening() + Return({Item::Pointer(1)}) + reply)));
    EXPECT_FALSE(session.Call("f").has_value());
  }
}

TEST(Client, SurvivesTheServersDeathAndDropsHandlesInAnyOrder) {
  std::array<size_t, 3> order = {0, 1, 2};
  do {
    const Subprocess server =
        Must(Subprocess::Start(os(), {SiblingProgram("ferry"), "serve", "--port", "0"}));
    std::array<Value, 3> handles;
    {
      const Session session = Must(Session::Connect(os(), Must(server.ReadEndpoint(kPatience))));
      const Tensor tensor = Must(Tensor::Empty(Must(session.GetDevice()), {}, {4}));
      const Function sleep = Must(session.GetFunction("ferry.test.sleep"));
      handles = {tensor, sleep, Must(session.Call("ffi.Shape", 1))};
      const Future pending = sleep.Async(60'000, 0);
      server.child().Send(os::Signal::kKill);
      const Error error = pending.Get(kPatience).error();
      EXPECT_TRUE(error.code == Code::kUnavailable || error.code == Code::kAborted)
          << error.ToString();
      ExpectError(tensor.ToVector<uint8_t>(), error.code, "tcp://127.0.0.1");
    }
    for (const size_t index : order) handles[index] = {};
  } while (std::ranges::next_permutation(order).found);
}

TEST(Client, LateReplyHasItsHandleFreed) {
  Promise gate(os());
  std::atomic<bool> finalized = false;
  Service service = TestService();
  Must(service.registry.Register("late", [&] {
    (void)gate.event().Wait(kPatience);
    return Function("result", [] {}).WithFinalizer([&] { finalized = true; });
  }));
  const TestServer server(service);
  const Function late = Must(server.Connect().GetFunction("late"));
  ExpectError(late.Within(milliseconds(1)), Code::kDeadlineExceeded, "calling late on tcp://");
  gate.Complete();
  EXPECT_TRUE(Eventually([&] { return finalized.load(); }));
}

// The server sits in a call, and reads nothing, until the gate opens.
class StalledServer : public testing::Test {
 protected:
  StalledServer() {
    Must(server_.service.registry.Register(
        "stall", [event = gate_.event()] { return event.Wait(kPatience); }));
    stalled_ = Must(session_.GetFunction("stall")).Async();
  }
  ~StalledServer() override { gate_.Complete(); }

  Promise gate_{os()};
  TestServer server_;
  const Session session_ = server_.Connect();
  const Function echo_ = Must(session_.GetFunction("testing.echo"));
  std::vector<uint8_t> data_ = std::vector<uint8_t>(64 << 20);
  const Tensor tensor_ = Must(Tensor::Empty(Must(session_.GetDevice()), {}, {std::ssize(data_)}));
  Future stalled_{Value()};
};

TEST_F(StalledServer, DeadlineInsideACallsFrameClosesTheSession) {
  // The argument is more than is ever copied aside, so the outcome is the same if none of it has
  // gone.
  ExpectError(echo_.Within(milliseconds(20), std::as_bytes(std::span(data_))),
              Code::kDeadlineExceeded, "closed the session");
  ExpectError(stalled_.Get(kPatience), Code::kAborted, "middle of a frame");
}

TEST_F(StalledServer, GivingUpAnUploadClosesTheSession) {
  ExpectError(tensor_.CopyFrom(data_, milliseconds(20)), Code::kDeadlineExceeded,
              "an upload of 64 MiB");
  data_ = {};
  ExpectError(echo_(1), Code::kAborted, "middle of a frame");
}

TEST_F(StalledServer, GivingUpADownloadSparesTheMemoryAndTheSession) {
  ExpectError(tensor_.CopyTo(data_, milliseconds(20)), Code::kDeadlineExceeded);
  data_[0] = 7;
  gate_.Complete();
  EXPECT_EQ(Must(Must(echo_(1)).As<int>()), 1);
  EXPECT_EQ(data_[0], 7);
}

TEST_F(StalledServer, GivingUpWhatIsWhollySentOrWhollyUnsentSparesTheSession) {
  const Tensor head = Must(tensor_.View({}, {20'000}));
  std::vector<uint8_t> small(20'000, 7);
  ExpectError(head.CopyFrom(small, milliseconds(50)), Code::kDeadlineExceeded);
  const BufferRange rest = tensor_.buffer().Slice(small.size(), data_.size() - small.size());
  const Event large =
      tensor_.device().Upload(std::as_bytes(std::span(data_)).first(rest.bytes), rest);
  ExpectError(echo_.Within(milliseconds(50), std::as_bytes(std::span(small))),
              Code::kDeadlineExceeded, "waiting for the reply");
  ExpectError(head.CopyFrom(small, milliseconds(50)), Code::kDeadlineExceeded);
  std::ranges::fill(small, 8);
  gate_.Complete();
  Must(large.Wait(kPatience));
  EXPECT_EQ(Must(head.ToVector<uint8_t>()), std::vector<uint8_t>(small.size(), 7));
}

TEST_F(StalledServer, CallbackMayCancelOrAwaitWhatEndsWithIt) {
  const auto download = [&](size_t at) {
    return tensor_.device().Download(tensor_.buffer().Slice(at, 1),
                                     std::as_writable_bytes(std::span(data_).subspan(at, 1)));
  };
  const std::array events = {download(0), download(1), download(2)};
  Promise done(os());
  events[0].OnReady([&](const Status& /*status*/) {
    events[1].Cancel();
    done.Complete(events[2].Wait(kPatience));
  });
  session_.Close();
  ExpectError(done.event().Wait(kPatience), Code::kCancelled, "closed");
}

TEST_F(StalledServer, LookupsTakeTheirTimeout) {
  ExpectError(session_.Get<void()>("testing.echo", milliseconds(1)), Code::kDeadlineExceeded,
              "looking up");
  ExpectError(session_.ToModule().GetFunction("testing.echo", milliseconds(1)),
              Code::kDeadlineExceeded);
}

TEST_F(StalledServer, IssuingNeverBlocksAndATimedWaitLeavesTheCopyRunning) {
  data_.back() = 7;
  const Event upload = tensor_.device().Upload(std::as_bytes(std::span(data_)), tensor_.range());
  ExpectError(upload.Wait(milliseconds(20)), Code::kDeadlineExceeded);
  gate_.Complete();
  Must(upload.Wait(kPatience));
  EXPECT_EQ(Must(Must(tensor_.View({}, {}, data_.size() - 1)).ToVector<uint8_t>())[0], 7);
}

TEST(Client, KeepsToAnAnnouncedPacketLimit) {
  constexpr size_t kLimit = 1024;
  Service service = TestService();
  Must(service.registry.Register("tvm.rpc.server.GetCRTMaxPacketSize", [] { return kLimit; }));
  const TestServer server(service);
  std::array<std::string, 2> streams;
  ChannelCallbacks tapped = CallbacksOver(Must(OpenChannel(os(), server.server.endpoint())));
  tapped.send = [&, send = tapped.send](Bytes from, Deadline deadline) {
    return send(from, deadline).map([&](size_t count) {
      return streams[0] += AsText(from.first(count)), count;
    });
  };
  tapped.receive = [&, receive = tapped.receive](MutableBytes into, Deadline deadline) {
    return receive(into, deadline).map([&](size_t count) {
      return streams[1] += AsText(into.first(count)), count;
    });
  };
  const Session session = Must(Session::Attach(os(), CallbackChannel(os(), tapped)));
  for (const int64_t size : {963, 964, 965, 1023, 1024, 1025, 100'000}) {
    const Tensor tensor = Must(Tensor::Empty(Must(session.GetDevice()), {}, {size}));
    std::vector<std::byte> back(size);
    Must(tensor.CopyFromBytes(MakePattern(size, 1)));
    Must(tensor.CopyToBytes(back));
    ExpectSameBytes(back, MakePattern(size, 1));
  }
  session.Close();
  for (const std::string& stream : streams) {
    ASSERT_GT(stream.size(), 100'000);
    for (ByteReader in(AsBytes(stream)); in.remaining() > 0;)
      ASSERT_LE(wire::kLengthBytes + in.TakeBlob().size(), kLimit);
  }
}

TEST(Client, CancellingADownloadHalfWaySparesTheSession) {
  const ChannelPair pair = Must(PipePair(os()));
  ByteWriter ack;
  wire::Encode(Dialect::kFfi, {.opcode = Opcode::kCopyAck, .copy_bytes = 4}, ack);
  Must(pair.server->WriteFully(AsBytes(Opening() + Return({Item::Int(1)}) +
                                       Return({Item::Pointer(1)}) + ack.Flatten() + "ab"),
                               Soon()));
  std::atomic<int> reads = 0;
  const auto receive = [&](MutableBytes into, Deadline deadline) {
    return ++reads, pair.client->Read(into, deadline);
  };
  const auto send = [](Bytes from, Deadline /*deadline*/) { return from.size(); };
  const Session session = Must(Session::Attach(os(), CallbackChannel(os(), {send, receive})));
  const Device device = Must(session.GetDevice());
  const Buffer buffer = device.Allocate(4);
  std::string host = "----";
  const Event download = device.Download(buffer, std::as_writable_bytes(std::span(host)));
  ASSERT_TRUE(Eventually([&] { return reads > 1; }));  // the backstop now waits for the other half
  download.Cancel();
  Must(pair.server->WriteFully(AsBytes("cd" + Return({Item::Int(32)})), Soon()));
  EXPECT_EQ(Must(device.Get(attribute::kWarpSize)), 32);
  EXPECT_EQ(host, "ab--");
  pair.server->Close();
}

TEST(Client, FunctionsErrorTextCannotPassForAnythingElse) {
  const TestServer server;
  const Session session = server.Connect();
  for (const char* text : {"RPCSessionTimeoutError: x", "NotFound: x", "Unknown: x"}) {
    ExpectError(session.Call("rpc.test.except", text), Code::kUnknown, text);
  }
  ExpectError(Session::Connect(os(), "exec:true", {.session_timeout = kPatience}),
              Code::kInvalidArgument, "no handshake");
}

TEST(Client, RefusesWhatCannotCross) {
  const TestServer server;
  const Session session = server.Connect();
  const Function echo = Must(session.GetFunction("testing.echo"));
  const Tensor tensor = Must(Tensor::Empty(Must(session.GetDevice()), {}, {2, 3}));
  int local = 0;
  ExpectError(echo(static_cast<void*>(&local)), Code::kInvalidArgument, "argument 0: the pointer");
  ExpectError(echo(0, Function("f", [] {})), Code::kInvalidArgument,
              "argument 1: function \"f\" belongs to the local");
  ExpectError(echo(Must(server.Connect().Call("ffi.Shape"))), Code::kInvalidArgument,
              "another session");
  ExpectError(echo(Must(tensor.Transpose())), Code::kInvalidArgument, "not contiguous");
  ExpectError(echo(UINT64_MAX), Code::kOutOfRange, "int64");
  ExpectError(echo.Call(std::vector<Value>(20'000)), Code::kInvalidArgument, "limit of 16384");
  Must(tensor.device().Free(tensor.buffer()).Wait());
  ExpectError(echo.Async(tensor).Get(), Code::kFailedPrecondition, "freed");
}

TEST(Client, CallbackMayDropTheLastHandle) {
  const TestServer server;
  Promise done(os());
  Must(server.Connect().GetFunction("ferry.test.sleep"))
      .Async(20, 0)
      .event()
      .OnReady([&](const Status& status) { done.Complete(status); });
  Must(done.event().Wait(kPatience));
  EXPECT_TRUE(server.server.AwaitConnections(0, kPatience));
}

TEST(Client, MoreCallsThanTheQueueHoldsAreThrottled) {
  const TestServer server;
  const Function echo = Must(server.Connect().GetFunction("testing.echo"));
  for (int i = 0; i < 70'000; ++i) echo.Async(i);
  EXPECT_EQ(Must(Must(echo(-1)).As<int>()), -1);
}

}  // namespace
}  // namespace ferry
