#include "wire/packet.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.h"

namespace ferry::wire {
namespace {

using enum ValueKind;

// A bare tensor of rank zero, and the count of bytes.
constexpr uint64_t kCopyBodyBytesMin = 40;
constexpr uint64_t kCopyRankOffset = kHeaderBytes + sizeof(uint64_t) + sizeof(DeviceId);

struct OpcodeTraits {
  std::string_view name;
  // The kinds of a system call's values.
  std::array<ValueKind, 4> kinds = {};
  size_t count = 0;
};

// Indexed by opcode, from 1.
constexpr auto kOpcodes = std::to_array<OpcodeTraits>({
    {"Shutdown"},
    {"Init"},
    {"Call"},
    {"Return"},
    {"Exception"},
    {"CopyFrom"},
    {"CopyTo"},
    {"CopyAck"},
    {"GetGlobal", {kText}, 1},
    {"FreeHandle", {kPointer, kInt}, 2},  // ffi has no second value
    {"SetDevice", {kDevice}, 1},
    {"GetAttr", {kDevice, kInt}, 2},
    {"Alloc", {kDevice, kInt, kInt, kDType}, 4},
    {"FreeData", {kDevice, kPointer}, 2},
    {"StreamSync", {kDevice, kPointer}, 2},
    {"CopyAmong", {kTensor, kTensor, kPointer}, 3},
    {"AllocScoped", {kTensor, kText}, 2},
    {"CreateStream", {kDevice}, 1},
    {"FreeStream", {kDevice, kPointer}, 2},
    {"SetStream", {kDevice, kPointer}, 2},
    {"GetStream", {kDevice}, 1},
});

const OpcodeTraits* TraitsOf(Opcode opcode) {
  const uint32_t index = static_cast<uint32_t>(opcode) - 1;
  return index < kOpcodes.size() ? &kOpcodes[index] : nullptr;
}

bool IsTensorCopy(Opcode opcode) {
  return opcode == Opcode::kCopyFrom || opcode == Opcode::kCopyTo;
}
bool HasList(Opcode opcode) {
  return opcode != Opcode::kShutdown && opcode != Opcode::kCopyAck && !IsTensorCopy(opcode);
}

// The payload of a CopyTo starts after a tensor, whose size depends on its rank.
uint64_t CopyToHeadBytes(Bytes start, const Limits& limits) {
  const uint64_t shortest = kHeaderBytes + kCopyBodyBytesMin;
  if (start.size() < shortest) return shortest;
  const auto rank = ByteReader(start.subspan(kCopyRankOffset)).Read<uint32_t>();
  return shortest + (rank <= limits.rank_max ? uint64_t{rank} * sizeof(int64_t) : 0);
}

// Some bytes are well formed in both dialects, but only one reading is what a client would send
// before it holds any handle.
bool CouldComeFirst(Dialect dialect, const Item& item) {
  const auto is_device = [](DeviceId id) {
    // From here on, a stock client's numbers stand for its sessions, and stay off the wire.
    constexpr int32_t kSessionMask = 128;
    const auto type = static_cast<int32_t>(id.type);
    return type > 0 && type < kSessionMask && id.index >= 0;
  };
  switch (item.kind) {
    case kInt:
      return item.code == TypeCodeOf(dialect, kInt);
    case kPointer:
      return item.bits == 0;
    case kDevice:
      return is_device(item.device());
    case kTensor:
      return item.tensor.data == 0 && is_device(item.tensor.device) &&
             item.tensor.dtype.element_bits() > 0;
    default:
      return true;
  }
}

}  // namespace

std::string OpcodeName(Opcode opcode) {
  const OpcodeTraits* traits = TraitsOf(opcode);
  return traits != nullptr ? std::string(traits->name)
                           : fmt::format("opcode {}", static_cast<int32_t>(opcode));
}

void Encode(Dialect dialect, const Packet& packet, ByteWriter& out) {
  const ByteWriter::LengthMark length = out.BeginLength();
  out.Write(packet.opcode);
  if (packet.opcode == Opcode::kCall) {
    out.Write(packet.function);
  } else if (packet.opcode == Opcode::kInit) {
    out.Write<uint64_t>(packet.version.size());
    out.Copy(AsBytes(packet.version));
  } else if (IsTensorCopy(packet.opcode)) {
    EncodeTensor(packet.tensor, out);
    out.Write(packet.copy_bytes);
  }
  if (HasList(packet.opcode)) EncodeList(dialect, packet.items, out);
  out.EndLength(length, HasPayload(packet.opcode) ? packet.copy_bytes : 0);
}

Result<Header> PeekHeader(Bytes start, const Limits& limits) {
  ByteReader in(start);
  Header header{.length = in.Read<uint64_t>()};
  if (header.length == 0) return header;
  if (header.length < sizeof(Opcode) || header.length > INT64_MAX) {
    return Fail(Code::kDataLoss, "a frame claims a length of {}",
                static_cast<int64_t>(header.length));
  }
  header.opcode = in.Read<Opcode>();
  if (in.overran() || header.opcode == Opcode::kCopyAck) {
    header.head_bytes = kHeaderBytes;
  } else if (header.opcode == Opcode::kCopyTo) {
    header.head_bytes = std::min(header.frame_bytes(), CopyToHeadBytes(start, limits));
  } else {
    header.head_bytes = header.frame_bytes();
  }
  return header;
}

Status Decoder::CheckSize(const Header& header) const {
  if (header.head_bytes <= kHeaderBytes || HasPayload(header.opcode)) return {};
  if (TraitsOf(header.opcode) == nullptr)
    return Fail(Code::kUnimplemented, "unknown {}", OpcodeName(header.opcode));
  if (header.length <= limits_.frame_bytes_max) return {};
  return Fail(Code::kResourceExhausted, "a {} frame of {} bytes exceeds the limit of {}",
              OpcodeName(header.opcode), header.length, limits_.frame_bytes_max);
}

Status Decoder::Decode(Dialect dialect, const Header& header, Bytes head, Packet& packet) {
  const Opcode opcode = header.opcode;
  if (TraitsOf(opcode) == nullptr)
    return Fail(Code::kUnimplemented, "unknown {}", OpcodeName(opcode));
  ByteReader in(head.subspan(kHeaderBytes));
  const uint64_t payload_bytes = header.frame_bytes() - head.size();
  packet.opcode = opcode;
  items_.clear();
  if (opcode == Opcode::kCall) {
    packet.function = in.Read<uint64_t>();
  } else if (opcode == Opcode::kInit) {
    packet.version = AsText(in.TakeBlob());
  } else if (opcode == Opcode::kCopyAck) {
    packet.copy_bytes = payload_bytes;
  } else if (IsTensorCopy(opcode)) {
    FERRY_TRY(DecodeTensor(in, limits_, packet.tensor));
    packet.copy_bytes = in.Read<uint64_t>();
  }
  if (HasList(opcode)) FERRY_TRY(DecodeList(dialect, in, limits_, items_));
  packet.items = items_;

  if (in.overran())
    return Fail(Code::kInvalidArgument, "the body of a {} ends too soon", OpcodeName(opcode));
  if (in.remaining() > 0) {
    return Fail(Code::kInvalidArgument, "the body of a {} has {} bytes too many",
                OpcodeName(opcode), in.remaining());
  }
  if (opcode == Opcode::kCopyTo && packet.copy_bytes != payload_bytes) {
    return Fail(Code::kInvalidArgument, "a CopyTo of {} bytes carries {}", packet.copy_bytes,
                payload_bytes);
  }
  return {};
}

template <class Check>
std::optional<Dialect> Decoder::Detect(const Header& header, Bytes head, Check check) {
  const auto fits = [&](Dialect dialect) {
    Packet packet;
    return Decode(dialect, header, head, packet) && check(dialect, packet);
  };
  const bool ffi = fits(Dialect::kFfi);
  if (ffi == fits(Dialect::kLegacy)) return std::nullopt;
  return ffi ? Dialect::kFfi : Dialect::kLegacy;
}

std::optional<Dialect> Decoder::DetectFromRequest(const Header& header, Bytes head) {
  const auto is_valid = [](Dialect dialect, const Packet& request) {
    return CheckRequest(dialect, request).has_value();
  };
  if (const auto dialect = Detect(header, head, is_valid)) return dialect;
  return Detect(header, head, [&](Dialect dialect, const Packet& request) {
    return is_valid(dialect, request) &&
           std::ranges::all_of(request.items, std::bind_front(CouldComeFirst, dialect));
  });
}

std::optional<Dialect> Decoder::DetectFromReply(const Header& header, Bytes head) {
  return Detect(header, head, [](Dialect /*dialect*/, const Packet& reply) {
    return reply.items.size() == 1 &&
           reply.items[0].kind == (reply.opcode == Opcode::kException ? kText : kNone);
  });
}

Status CheckRequest(Dialect dialect, const Packet& request) {
  const Opcode opcode = request.opcode;
  if (opcode < Opcode::kGetGlobal) {
    if (opcode == Opcode::kReturn || opcode == Opcode::kException || opcode == Opcode::kCopyAck) {
      return Fail(Code::kInvalidArgument, "{} is a reply, not a request", OpcodeName(opcode));
    }
    if (opcode == Opcode::kInit && !request.items.empty() && request.items[0].kind != kText) {
      return Fail(Code::kInvalidArgument, "Init's first value must name a session constructor");
    }
    return {};
  }
  const OpcodeTraits& traits = *TraitsOf(opcode);
  const size_t count = opcode == Opcode::kFreeHandle && dialect == Dialect::kFfi ? 1 : traits.count;
  if (request.items.size() != count) {
    return Fail(Code::kInvalidArgument, "{} takes {} values, got {}", traits.name, count,
                request.items.size());
  }
  for (size_t i = 0; i < count; ++i) {
    const ValueKind kind = request.items[i].kind;
    // A null pointer and an absent scope may both come as none.
    const bool optional = traits.kinds[i] == kPointer || (opcode == Opcode::kAllocScoped && i == 1);
    if (kind != traits.kinds[i] && (kind != kNone || !optional)) {
      return Fail(Code::kInvalidArgument, "{}: value {} must be {}, got {}", traits.name, i,
                  KindName(traits.kinds[i]), KindName(kind));
    }
  }
  return {};
}

std::string ToExceptionText(const Error& error) {
  // A function's own text goes as it is, unless it could be taken for a code or a session's end.
  const bool is_plain = error.code == Code::kUnknown &&
                        !error.message.starts_with(CodeName(Code::kUnknown)) &&
                        FromExceptionText(error.message).code == Code::kUnknown;
  return is_plain ? error.message : error.ToString();
}

Error FromExceptionText(std::string_view text) {
  if (text.starts_with(kSessionTimeoutPrefix)) return {Code::kDeadlineExceeded, Printable(text)};
  const auto [prefix, rest] = SplitAt(text, ':');
  for (auto number = static_cast<int>(Code::kUnauthenticated); rest && number > 0; --number) {
    const auto code = static_cast<Code>(number);
    if (prefix == CodeName(code)) return {code, Printable(*rest)};
  }
  return {Code::kUnknown, Printable(text)};
}

}  // namespace ferry::wire
