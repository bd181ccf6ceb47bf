#include <algorithm>

#include "ferry/server.h"
#include "ferry/session.h"
#include "os/descriptor.h"

namespace ferry {
namespace {

Result<Module> ConnectOverTcp(const Os& os, const Limits& limits, const Endpoint& endpoint,
                              Args rest) {
  // From v0.9 a logging flag stands before the values for the next hop's Init.
  if (!rest.empty() && rest.front().kind() != ValueKind::kText) rest = rest.subspan(1);
  const ConnectOptions options{.constructor = {rest.begin(), rest.end()}, .limits = limits};
  return FERRY_TRY(Session::Connect(os, endpoint, options)).ToModule();
}

Result<Module> ConnectToChild(const Os& os, const Limits& limits, Args command) {
  Endpoint endpoint{.scheme = Endpoint::Scheme::kPipe};
  for (const Value& word : command) endpoint.command.push_back(FERRY_TRY(word.As<std::string>()));
  return FERRY_TRY(Session::Connect(os, endpoint, {.limits = limits})).ToModule();
}

// `send(bytes)` returns how many it took; `receive(count)` returns up to that many, or none at the
// end.
ChannelPtr ChannelOverFunctions(const Os& os, const Function& send, const Function& receive) {
  return CallbackChannel(
      os, {.send =
               [send](Bytes from, Deadline /*deadline*/) {
                 return TypedFunction<size_t(Bytes)>(send, kForever)(from);
               },
           .receive = [receive](MutableBytes into, Deadline /*deadline*/) -> Result<size_t> {
             const Value received = FERRY_TRY(receive.Within(kForever, into.size()));
             const Bytes bytes = FERRY_TRY(received.As<std::optional<Bytes>>()).value_or(Bytes());
             std::ranges::copy(bytes.first(std::min(bytes.size(), into.size())), into.begin());
             return bytes.size();
           }});
}

// The descriptor stays the caller's.
Result<ChannelPtr> ChannelFor(const Os& os, const Value& first,
                              const std::optional<Function>& receive) {
  if (receive) return ChannelOverFunctions(os, FERRY_TRY(first.As<Function>()), *receive);
  const os::Fd copy =
      FERRY_TRY(While("the descriptor", os.descriptors->Duplicate(FERRY_TRY(first.As<os::Fd>()))));
  return DescriptorChannel(os, copy, copy);
}

}  // namespace

void RegisterRpcFunctions(const Os& os, Service& service) {
  const auto connect = [&os, limits = service.limits](std::string host, uint16_t port,
                                                      std::string key, Args rest) {
    return ConnectOverTcp(os, limits,
                          {.address = std::move(host), .port = port, .key = std::move(key)}, rest);
  };
  service.registry.Replace({"rpc.Connect", connect, {"host", "port", "key"}});

  // A peer could use these to run any program, or to take over any descriptor.
  const auto create_pipe_client = [&os, limits = service.limits](Args command) {
    return ConnectToChild(os, limits, command);
  };
  service.registry.Replace({"rpc.CreatePipeClient", create_pipe_client},
                           Registry::Reach::kLocalOnly);

  Service without_registry = service;
  without_registry.registry = Registry(os);
  const auto server_loop = [&os, without_registry, registry = service.registry.Weak()](
                               const Value& socket_or_send,
                               const std::optional<Function>& receive) -> Status {
    const std::optional<Registry> functions = registry();
    if (!functions) return Fail(Code::kFailedPrecondition, "the registry to be served is gone");
    Service served = without_registry;
    served.registry = *functions;
    return ServeSession(os, served, FERRY_TRY(ChannelFor(os, socket_or_send, receive)));
  };
  service.registry.Replace({"rpc.ServerLoop", server_loop, {"socket or send", "receive"}},
                           Registry::Reach::kLocalOnly);
}

}  // namespace ferry
