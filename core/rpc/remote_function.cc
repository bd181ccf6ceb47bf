#include "rpc/remote_function.h"

#include <algorithm>

#include "rpc/remote_values.h"
#include "runtime/future_state.h"

namespace ferry {
namespace {

class RemoteFunction final : public Function::Impl,
                             public RemoteHandle,
                             public std::enable_shared_from_this<RemoteFunction> {
 public:
  RemoteFunction(std::shared_ptr<Peer> peer, uint64_t id, std::string name)
      : Impl(std::move(name)), RemoteHandle(std::move(peer), ValueKind::kFunction, id) {}

  Result<Value> Call(Args args, Duration timeout) const override;
  Future CallAsync(Args args) const override;

  wire::Packet Packet(const WireArguments& arguments) const {
    return {wire::Opcode::kCall, arguments.items(), id()};
  }
  Failure Failed(const Error& cause) const {
    return Explain(cause, "calling {} on {}", name(), peer().name());
  }
};

class BlockingCall final : public Request {
 public:
  BlockingCall(Peer& peer, Args args, Value& result) : peer_(peer), args_(args), result_(result) {}

  Status Accept(const wire::Packet& reply, InputBuffer& input) override {
    return ReadResult(peer_, args_, reply, input, result_);
  }

 private:
  Peer& peer_;
  Args args_;
  Value& result_;
};

class AsyncCall final : public FutureState, public Request {
 public:
  explicit AsyncCall(std::shared_ptr<const RemoteFunction> function)
      : FutureState(function->peer().os()), function_(std::move(function)) {}

  // `self` is this call.
  Status Post(std::shared_ptr<Request> self, Args args) {
    if (std::ranges::any_of(args, MustOutliveThePost)) {
      kept_.assign(args.begin(), args.end());
      args = kept_;
    }
    Peer& peer = function_->peer();
    WireArguments arguments;
    FERRY_TRY(
        arguments.Assign(peer, args, kept_.empty() ? kNever : os().clock->After(kDefaultTimeout)));
    FERRY_TRY(peer.link().Throttle(kDefaultTimeout));
    ticket_ = FERRY_TRY(peer.link().Post(function_->Packet(arguments), std::move(self)));
    return {};
  }

  Status Accept(const wire::Packet& reply, InputBuffer& input) override {
    return ReadResult(function_->peer(), kept_, reply, input, value);
  }

  void Finish(Status&& status) override {
    kept_.clear();
    Complete(status ? Status() : function_->Failed(status.error()));
  }

  void Expedite() override { function_->peer().link().Expedite(); }

  std::string Describe() const override {
    return fmt::format("a call of {} on {}", function_->name(), function_->peer().name());
  }

 private:
  // Large text and bytes are sent from where they are, and a tensor may come back as the result.
  static bool MustOutliveThePost(const Value& arg) {
    Bytes bytes;
    std::string_view text;
    return arg.kind() == ValueKind::kTensor ||
           (arg.Read(bytes) && bytes.size() >= ByteWriter::kReferBytesMin) ||
           (arg.Read(text) && text.size() >= ByteWriter::kReferBytesMin);
  }

  void Drive(Deadline deadline) override { function_->peer().link().Await(ticket_, deadline); }

  const std::shared_ptr<const RemoteFunction> function_;
  std::vector<Value> kept_;
  Link::Ticket ticket_ = 0;
};

Result<Value> RemoteFunction::Call(Args args, Duration timeout) const {
  const Deadline deadline = peer().os().clock->After(timeout);
  Result<Value> result;
  BlockingCall call(peer(), args, *result);
  WireArguments arguments;
  const Status done = arguments.Assign(peer(), args, deadline).and_then([&] {
    return peer().link().Exchange(Packet(arguments), call, deadline);
  });
  if (!done) result = Failed(done.error());
  return result;
}

Future RemoteFunction::CallAsync(Args args) const {
  auto call = std::make_shared<AsyncCall>(shared_from_this());
  if (Status posted = call->Post(call, args); !posted) call->Finish(std::move(posted));
  return Future(std::shared_ptr<EventState>(std::move(call)));
}

}  // namespace

Function MakeRemoteFunction(std::shared_ptr<Peer> peer, uint64_t handle, std::string name) {
  return Function(std::make_shared<RemoteFunction>(std::move(peer), handle, std::move(name)));
}

}  // namespace ferry
