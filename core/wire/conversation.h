#pragma once

#include <array>
#include <functional>
#include <string>
#include <variant>

#include "ferry/channel.h"
#include "wire/handshake.h"
#include "wire/packet.h"

namespace ferry::wire {

struct TrackerMessage {
  std::string_view json;
};

// Some of the bytes that follow a CopyTo or a CopyAck.
struct Payload {
  Bytes bytes;
};

// One step of a conversation. An Error stands for a frame that makes no sense.
struct Message {
  Role sender;
  Dialect dialect;
  std::variant<Greeting, Packet, Payload, TrackerMessage, Error> content;
};

// Decodes both directions of a recorded conversation, given in pieces of any size. It works out by
// itself whether there is a handshake, and the dialect. Payloads pass through without being held.
class Conversation {
 public:
  using Visitor = std::function<void(const Message&)>;

  explicit Conversation(Visitor visitor) : visitor_(std::move(visitor)) {}

  // Fails when the rest of a direction can no longer be told apart into messages.
  Status Feed(Role sender, Bytes bytes);
  // Fails if a direction stopped inside a message.
  Status Finish() const;

 private:
  enum class Stage : uint8_t { kStart, kPackets, kTracker };
  struct Direction {
    Stage stage = Stage::kStart;
    std::string pending;
    uint64_t payload_left = 0;
  };

  // Each takes one message from the front of `bytes`, and returns its size, or zero if it needs
  // more.
  Result<size_t> Step(Role sender, Direction& direction, Bytes bytes);
  Result<size_t> StepPacket(Role sender, Direction& direction, Bytes bytes);
  template <class Content>
  void Visit(Role sender, Content content) {
    visitor_({sender, dialect_.value_or(Dialect::kFfi), std::move(content)});
  }

  Visitor visitor_;
  Decoder decoder_{Limits()};
  std::optional<Dialect> dialect_;
  std::array<Direction, 2> directions_;
};

// One line, with keys left out and the peer's text escaped.
std::string Describe(const Message& message);
// The bytes that it was decoded from. An Error has none.
std::string Encode(const Message& message);

}  // namespace ferry::wire
