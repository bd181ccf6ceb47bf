// Packets. On the wire each is a u64 length, then an i32 opcode and a body, which the length
// counts.
#pragma once

#include <optional>
#include <string>

#include "wire/item.h"

namespace ferry::wire {

inline constexpr std::string_view kProtocolVersion = "0.8.0";
inline constexpr size_t kLengthBytes = sizeof(uint64_t);
inline constexpr size_t kHeaderBytes = kLengthBytes + sizeof(int32_t);

enum class Opcode : int32_t {
  kShutdown = 1,
  kInit = 2,
  kCall = 3,
  kReturn = 4,
  kException = 5,
  kCopyFrom = 6,
  kCopyTo = 7,
  kCopyAck = 8,
  // From here on the body is a list, and the reply holds one value.
  kGetGlobal = 9,
  kFreeHandle = 10,
  kSetDevice = 11,
  kGetAttr = 12,
  kAlloc = 13,
  kFreeData = 14,
  kStreamSync = 15,
  kCopyAmong = 16,
  kAllocScoped = 17,
  kCreateStream = 18,
  kFreeStream = 19,
  kSetStream = 20,
  kGetStream = 21,
};

std::string OpcodeName(Opcode opcode);

// Refers to a frame or to the sender's memory. The opcode says which fields count.
struct Packet {
  Opcode opcode = Opcode::kShutdown;
  std::span<const Item> items = {};  // all but Shutdown and the three copy opcodes
  uint64_t function = 0;             // Call
  std::string_view version = {};     // Init
  TensorDescriptor tensor = {};      // CopyFrom, CopyTo
  uint64_t copy_bytes = 0;           // the same, and CopyAck
};

// The whole frame, except that the `copy_bytes` of a CopyTo or CopyAck are the caller's to send
// next.
void Encode(Dialect dialect, const Packet& packet, ByteWriter& out);

inline bool HasPayload(Opcode opcode) {
  return opcode == Opcode::kCopyTo || opcode == Opcode::kCopyAck;
}

// What the first bytes of a frame say.
struct Header {
  uint64_t length = 0;  // of opcode and body; zero for a frame that is to be skipped
  Opcode opcode = Opcode::kShutdown;
  // How much of the frame, from its start, to have in hand before going on. If that is more than
  // was given, give that much and look again. It leaves out the payload of a copy.
  uint64_t head_bytes = kLengthBytes;

  uint64_t frame_bytes() const { return kLengthBytes + length; }
};

// Fails only for a length after which the next frame cannot be found.
Result<Header> PeekHeader(Bytes start, const Limits& limits);

// Decodes frames. Its packets refer to it and to the frame, until the next call.
class Decoder {
 public:
  explicit Decoder(const Limits& limits) : limits_(limits) {}

  const Limits& limits() const { return limits_; }
  // Refuses a frame that is too long to hold, before it has arrived.
  Status CheckSize(const Header& header) const;
  // `head` is the first `header.head_bytes` of the frame, and every one of them must be used.
  Status Decode(Dialect dialect, const Header& header, Bytes head, Packet& packet);

  // The one dialect in which a request is well formed. Nothing if both would do, or neither.
  std::optional<Dialect> DetectFromRequest(const Header& header, Bytes head);
  // The same for the reply to an Init.
  std::optional<Dialect> DetectFromReply(const Header& header, Bytes head);

 private:
  template <class Check>
  std::optional<Dialect> Detect(const Header& header, Bytes head, Check check);

  Limits limits_;
  std::vector<Item> items_;
};

// Checks the count and kinds of a request's values against its opcode.
Status CheckRequest(Dialect dialect, const Packet& request);

// Exception text carries the code in front, in a way that stock clients show as plain text.
inline constexpr std::string_view kSessionTimeoutPrefix = "RPCSessionTimeoutError: ";
std::string ToExceptionText(const Error& error);
Error FromExceptionText(std::string_view text);

}  // namespace ferry::wire
