#include "rpc/remote_values.h"

#include "ferry/module.h"
#include "ferry/object.h"
#include "rpc/marshal.h"
#include "rpc/remote_device.h"
#include "rpc/remote_function.h"

namespace ferry {
namespace {

using wire::Item;

class RemoteModule final : public Module::Impl,
                           public RemoteHandle,
                           public std::enable_shared_from_this<RemoteModule> {
 public:
  RemoteModule(std::shared_ptr<Peer> peer, uint64_t id)
      : RemoteHandle(std::move(peer), ValueKind::kModule, id) {}

  std::string_view kind() const override { return "remote"; }

  Result<Function> Find(std::string_view name, bool search_imports,
                        Duration timeout) const override {
    const Value found =
        FERRY_TRY(peer().CallOnce("tvm.rpc.server.ModuleGetFunction", timeout,
                                  Module(shared_from_this()), name, search_imports));
    return FERRY_TRY(found.As<std::optional<Function>>()).value_or(Function());
  }

  Status Import(const Module& child, Duration timeout) const override {
    FERRY_TRY(
        peer().CallOnce("tvm.rpc.server.ImportModule", timeout, Module(shared_from_this()), child));
    return {};
  }
};

Failure NotOfThisSession(const Value& value, bool is_remote) {
  return Fail(Code::kInvalidArgument, "{} belongs to {}, not to this session", value.Describe(),
              is_remote ? "another session" : "the local process");
}

const RemoteHandle* RemoteHandleOf(const Value& value) {
  if (Function function; value.Read(function))
    return dynamic_cast<const RemoteHandle*>(function.impl().get());
  if (Module module; value.Read(module))
    return dynamic_cast<const RemoteHandle*>(module.impl().get());
  return value.As<Object>()->Get<RemoteHandle>().get();
}

Result<Item> TensorToItem(Peer& peer, const Value& value, Deadline deadline) {
  const Tensor tensor = *value.As<Tensor>();
  FERRY_TRY(tensor.buffer().created().Wait(peer.os().clock->Until(deadline)));
  const std::shared_ptr<DeviceMemory> memory = tensor.buffer().memory();
  if (!memory) return Fail(Code::kFailedPrecondition, "{} has been freed", value.Describe());
  const auto* remote = dynamic_cast<const RemoteMemory*>(memory.get());
  if (remote == nullptr || &remote->peer() != &peer)
    return NotOfThisSession(value, remote != nullptr);
  FERRY_TRY(CheckCanCross(tensor, peer.limits()));
  return Item::Tensor({remote->data(), tensor.device().id(),
                       wire::ToWire(peer.dialect(), tensor.dtype()),
                       wire::TensorDescriptor::ExtentsOf(tensor.shape()), tensor.byte_offset()});
}

Status ReferenceToItem(Peer& peer, const Value& value, Deadline deadline, Item& item) {
  if (value.kind() == ValueKind::kTensor) {
    item = FERRY_TRY(TensorToItem(peer, value, deadline));
  } else if (value.kind() == ValueKind::kPointer) {
    item = Item::Pointer(reinterpret_cast<uintptr_t>(*value.As<void*>()));
    if (!peer.KnowsPointer(item.bits))
      return Fail(Code::kInvalidArgument, "the pointer did not come from this session");
  } else {
    const RemoteHandle* handle = RemoteHandleOf(value);
    if (handle == nullptr || &handle->peer() != &peer)
      return NotOfThisSession(value, handle != nullptr);
    if (peer.is_stock_hop && value.kind() == ValueKind::kFunction) {
      return Fail(Code::kUnimplemented,
                  "a function cannot be passed through a hop of TVM's, which it would crash");
    }
    item = Item::Handle(value.kind(), handle->id());
  }
  return {};
}

// A stock server returns an echoed argument with no owner, so the argument's buffer has to serve.
Buffer BufferOfArgument(Args args, uint64_t data) {
  for (const Value& arg : args) {
    Tensor tensor;
    if (!arg.Read(tensor)) continue;
    const auto memory = std::static_pointer_cast<RemoteMemory>(tensor.buffer().memory());
    if (memory && memory->data() == data) return tensor.buffer();
  }
  return {};
}

Result<Tensor> ReadTensor(Peer& peer, Args args, const wire::TensorDescriptor& descriptor,
                          uint64_t owner) {
  Tensor::Layout layout{wire::FromWire(peer.dialect(), descriptor.dtype),
                        descriptor.shape(),
                        {},
                        descriptor.byte_offset};
  const uint64_t bytes = FERRY_TRY(ByteSize(layout.dtype, layout.shape));
  if (layout.byte_offset > INT64_MAX - bytes)
    return Fail(Code::kDataLoss, "the tensor's offset is too large");
  Buffer buffer = owner == 0 ? BufferOfArgument(args, descriptor.data) : Buffer();
  if (!buffer) {
    using Kind = RemoteMemory::Claim::Kind;
    const RemoteMemory::Claim claim{owner != 0 ? Kind::kOwner : Kind::kNone, owner};
    buffer = AdoptMemory(peer.DeviceOf(descriptor.device),
                         std::make_shared<RemoteMemory>(peer.shared_from_this(), descriptor.device,
                                                        descriptor.data, claim),
                         layout.byte_offset + bytes);
  }
  return Tensor::Over(std::move(buffer), std::move(layout));
}

Value ReadBlob(const Item& item, InputBuffer& input) {
  const bool fills_frame = item.blob.size() > InputBuffer::kUsualBytes;
  std::shared_ptr<const void> frame = fills_frame ? input.ReleaseIfLarge() : nullptr;
  if (frame) return Value::Share(item.kind, item.blob, std::move(frame));
  return item.kind == ValueKind::kText ? Value(item.text()) : Value(item.blob);
}

}  // namespace

Status WireArguments::Assign(Peer& peer, Args args, Deadline deadline) {
  const Limits& limits = peer.limits();
  if (args.size() > limits.arguments_max) {
    return Fail(Code::kInvalidArgument, "{} arguments exceed the limit of {}", args.size(),
                limits.arguments_max);
  }
  if (args.size() <= kFew) {
    items_ = {reinterpret_cast<Item*>(few_.data()), args.size()};
    std::uninitialized_default_construct(items_.begin(), items_.end());
  } else {
    many_.resize(args.size());
    items_ = many_;
  }
  uint64_t blob_bytes = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    const Status converted = IsPlain(args[i].kind())
                                 ? PlainToItem(peer.dialect(), args[i], items_[i])
                                 : ReferenceToItem(peer, args[i], deadline, items_[i]);
    if (!converted) return Explain(converted.error(), "argument {}", i);
    blob_bytes += items_[i].blob.size();
  }
  if (blob_bytes <= limits.frame_bytes_max) return {};
  return Fail(Code::kResourceExhausted, "{} bytes of arguments exceed the frame limit of {}",
              blob_bytes, limits.frame_bytes_max);
}

Status ReadResult(Peer& peer, Args args, const wire::Packet& reply, InputBuffer& input,
                  Value& result) {
  const Result<wire::CallResult> read = wire::ReadCallResult(peer.dialect(), reply.items);
  if (!read) return Failure(read.error());
  const auto& [kind, item, handle] = *read;
  switch (kind) {
    case ValueKind::kText:
    case ValueKind::kBytes:
      result = ReadBlob(*item, input);
      break;
    case ValueKind::kPointer:
      peer.NotePointer(item->bits);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever sent back
      result = reinterpret_cast<void*>(static_cast<uintptr_t>(item->bits));
      break;
    case ValueKind::kTensor:
      result = FERRY_TRY(ReadTensor(peer, args, item->tensor, handle));
      break;
    case ValueKind::kFunction:
      result = MakeRemoteFunction(peer.shared_from_this(), handle, "a returned function");
      break;
    case ValueKind::kModule:
      result = Module(std::make_shared<RemoteModule>(peer.shared_from_this(), handle));
      break;
    case ValueKind::kObject:
      result =
          Object("remote", std::make_shared<RemoteHandle>(peer.shared_from_this(), kind, handle));
      break;
    default:
      result = PlainFromItem(peer.dialect(), *item);
  }
  return {};
}

}  // namespace ferry
