#include "rpc/handshake.h"

#include "channel/stream.h"

namespace ferry {
namespace {

using wire::Magic;

// Reads no further than the greeting. Its text lies in `storage`.
Result<wire::Greeting> ReadGreeting(Channel& channel, const Limits& limits, Deadline deadline,
                                    std::vector<std::byte>& storage) {
  for (size_t held = 0;;) {
    const auto [greeting, needed] =
        FERRY_TRY(wire::ParseGreeting(Bytes(storage).first(held), limits));
    if (greeting) return *greeting;
    storage.resize(needed);
    const size_t count = FERRY_TRY(channel.Read(MutableBytes(storage).subspan(held), deadline));
    if (count == 0) return EndOfStream(held, needed);
    held += count;
  }
}

Status Say(Channel& channel, const wire::Greeting& greeting, Deadline deadline) {
  return channel.WriteFully(AsBytes(wire::EncodeGreeting(greeting)), deadline);
}

// Neither of these two tells its cause, so the message lists the likely ones.
Failure ExplainNoAnswer(const Error& error) {
  if (error.code == Code::kDeadlineExceeded) {
    return Fail(error.code,
                "the peer did not answer in time; it may be an HTTP server or another service that "
                "waits for more, or a TVM server busy with another session");
  }
  if (error.code == Code::kUnavailable || error.code == Code::kAborted) {
    return Fail(error.code,
                "the peer closed the connection without answering; it may be a tracker, or not an "
                "RPC server at all");
  }
  return Failure(error);
}

}  // namespace

Status GreetServer(Channel& channel, const wire::ClientRequest& request, const Limits& limits,
                   Deadline deadline) {
  const std::string text = wire::FormatClientRequest(request);
  if (text.size() > limits.key_bytes_max) {
    return Fail(Code::kInvalidArgument, "key text of {} bytes exceeds the limit of {}", text.size(),
                limits.key_bytes_max);
  }
  std::vector<std::byte> storage;
  const auto answer = Say(channel, {Magic::kRpc, text}, deadline).and_then([&] {
    return ReadGreeting(channel, limits, deadline, storage);
  });
  if (!answer) return ExplainNoAnswer(answer.error());
  switch (answer->magic) {
    case Magic::kRpc:
      break;
    case Magic::kKeyRefused:
      return Fail(Code::kUnauthenticated, "{}",
                  request.key.empty() ? "the server wants a key; add ?key=KEY to the URI"
                                      : "the server refused the key");
    case Magic::kKeyInUse:
      return Fail(Code::kAlreadyExists, "the proxy already has a client waiting with this key");
    case Magic::kTracker:
      return Fail(Code::kFailedPrecondition, "the peer is a tracker, not an RPC server");
  }
  return {};
}

Result<wire::ClientRequest> AdmitClient(Channel& channel, std::string_view key,
                                        const Limits& limits, Deadline deadline) {
  std::vector<std::byte> storage;
  auto request = ReadGreeting(channel, limits, deadline, storage)
                     .and_then([&](const wire::Greeting& greeting) -> Result<wire::ClientRequest> {
                       if (greeting.magic == Magic::kRpc)
                         return wire::ParseClientRequest(greeting.text);
                       return Fail(Code::kFailedPrecondition,
                                   "the peer takes this server for a tracker or a proxy");
                     });
  if (request && !wire::KeysMatch(request->key, key))
    request = Fail(Code::kUnauthenticated, "wrong key");
  if (request) {
    FERRY_TRY(Say(channel, {Magic::kRpc, fmt::format("server:{}", key)}, deadline));
  } else if (request.error().code == Code::kUnauthenticated ||
             request.error().code == Code::kInvalidArgument) {
    (void)Say(channel, {Magic::kKeyRefused, {}}, deadline);  // the refusal is the error that counts
  }
  return request;
}

}  // namespace ferry
