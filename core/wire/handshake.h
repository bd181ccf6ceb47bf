// What is said on a socket before the first packet.
#pragma once

#include <optional>
#include <string>

#include "ferry/bytes.h"
#include "ferry/deadline.h"
#include "ferry/limits.h"
#include "ferry/result.h"

namespace ferry::wire {

// The first four bytes from either side.
enum class Magic : uint32_t {
  kRpc = 0xff271,  // a client's opening, and a server's acceptance
  kKeyInUse = 0xff272,
  kKeyRefused = 0xff273,
  kTracker = 0x2f271,
};

// A magic and, after kRpc, an i32 length and key text.
struct Greeting {
  Magic magic = Magic::kRpc;
  std::string_view text;
};

// Either the greeting, or how many bytes to have in hand before trying again.
template <class T>
struct Parsed {
  std::optional<T> value;
  size_t bytes;
};

std::string EncodeGreeting(const Greeting& greeting);
// For an unknown magic, the error guesses at what the peer really is.
Result<Parsed<Greeting>> ParseGreeting(Bytes start, const Limits& limits);

// The key text of a client: `client:KEY`, then options.
struct ClientRequest {
  std::string key;
  // Bounds the whole session.
  std::optional<Duration> timeout;
};

std::string FormatClientRequest(const ClientRequest& request);
Result<ClientRequest> ParseClientRequest(std::string_view text);

// Takes the same time wherever the two differ.
bool KeysMatch(std::string_view offered, std::string_view expected);

// After its magic, a tracker's conversation is JSON texts, each behind an i32 length.
std::string EncodeTrackerMessage(std::string_view json);
Result<Parsed<std::string_view>> ParseTrackerMessage(Bytes start);

}  // namespace ferry::wire
