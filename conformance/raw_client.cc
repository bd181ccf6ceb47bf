#include "conformance/raw_client.h"

#include "ferry/testing.h"
#include "rpc/marshal.h"

namespace ferry::conformance {

using wire::Item;
using wire::Opcode;

void RawClient::Start(const ConnectOptions& options) {
  dialect_ = options.dialect.value_or(Dialect::kFfi);
  std::vector<Item> constructor;
  for (const Value& value : options.constructor)
    Must(PlainToItem(dialect_, value, constructor.emplace_back()));
  Must(
      Exchange({.opcode = Opcode::kInit, .items = constructor, .version = wire::kProtocolVersion}));
  dialect_is_known_ = true;
  GetGlobal("no.such.function");
}

std::string RawClient::Frame(const wire::Packet& packet, Bytes payload) const {
  ByteWriter out;
  wire::Encode(dialect_, packet, out);
  out.Refer(payload);
  return out.Flatten();
}

Result<wire::Packet> RawClient::Exchange(std::string_view frame) {
  const Deadline deadline = LinuxOs().clock->After(kPatience);
  Must(channel_->WriteFully(AsBytes(frame), deadline));
  wire::Header header;
  do {
    Must(input_.Fill(header.head_bytes, deadline));
    header = Must(wire::PeekHeader(input_.buffered(), decoder_.limits()));
  } while (header.head_bytes > input_.buffered().size());
  if (header.length == 0) AbortTest("the server sent an empty frame");
  Must(input_.Fill(header.frame_bytes(), deadline));
  const Bytes whole = input_.buffered().first(header.frame_bytes());
  input_.Consume(whole.size());

  const Bytes head = whole.first(header.head_bytes);
  if (!dialect_is_known_) dialect_ = decoder_.DetectFromReply(header, head).value_or(dialect_);
  wire::Packet reply;
  Must(decoder_.Decode(dialect_, header, head, reply));
  payload_ = AsText(whole.subspan(head.size()));
  if (reply.opcode != Opcode::kException) return reply;
  if (reply.items.size() != 1 || reply.items[0].kind != ValueKind::kText)
    AbortTest("an Exception must hold one text");
  return Failure(wire::FromExceptionText(reply.items[0].text()));
}

Result<Item> RawClient::SystemCall(Opcode opcode, Items items) {
  const wire::Packet reply = FERRY_TRY(Exchange({opcode, items}));
  if (reply.opcode != Opcode::kReturn || reply.items.size() != 1) {
    AbortTest(wire::OpcodeName(opcode) + " must be answered by a Return of one value");
  }
  return reply.items[0];
}

uint64_t RawClient::GetGlobal(std::string_view name) {
  return Must(SystemCall(Opcode::kGetGlobal, {Item::Text(name)})).bits;
}

uint64_t RawClient::CallForHandle(uint64_t function, Items arguments) {
  return Must(wire::ReadCallResult(dialect_,
                                   Must(Exchange({Opcode::kCall, arguments, function})).items))
      .handle;
}

Status RawClient::FreeHandle(uint64_t handle, ValueKind kind) {
  const Item pointer = Item::Pointer(handle);
  FERRY_TRY(
      dialect_ == Dialect::kFfi
          ? SystemCall(Opcode::kFreeHandle, {pointer})
          : SystemCall(Opcode::kFreeHandle, {pointer, Item::Int(wire::LegacyFreeCodeOf(kind))}));
  return {};
}

uint64_t RawClient::Allocate(Bytes contents) {
  const Shape shape = {static_cast<int64_t>(contents.size())};
  const uint64_t data =
      Must(SystemCall(Opcode::kAllocScoped, {Item::Tensor(Describe(0, shape)), Item()})).bits;
  Must(CopyTo(Describe(data, shape), contents));
  return data;
}

Status RawClient::CopyTo(const wire::TensorDescriptor& tensor, Bytes payload) {
  FERRY_TRY(Exchange(
      Frame({.opcode = Opcode::kCopyTo, .tensor = tensor, .copy_bytes = payload.size()}, payload)));
  return {};
}

Result<std::string> RawClient::CopyFrom(const wire::TensorDescriptor& tensor, uint64_t bytes) {
  FERRY_TRY(Exchange({.opcode = Opcode::kCopyFrom, .tensor = tensor, .copy_bytes = bytes}));
  return payload_;
}

}  // namespace ferry::conformance
