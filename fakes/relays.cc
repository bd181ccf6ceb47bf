#include "ferry/relays.h"

#include "os/descriptor.h"

namespace ferry {

Result<ChannelPair> ConnectedPair(const Os& os, const Endpoint& endpoint) {
  const Deadline deadline = os.clock->After(std::chrono::seconds(30));
  const std::unique_ptr<Listener> listener = FERRY_TRY(Listen(os, endpoint));
  // Dialling shared memory waits for the other side to accept.
  Result<ChannelPtr> client;
  auto dialler = FERRY_TRY(While("starting a thread", os.threads->Start([&] {
    client = Dial(os, listener->endpoint(), deadline);
    if (!client) listener->Close();
  })));
  Result<ChannelPtr> server = listener->Accept(deadline);
  dialler.reset();
  ChannelPtr dialled = FERRY_TRY(std::move(client));
  ChannelPtr accepted = FERRY_TRY(std::move(server));
  return ChannelPair{std::move(dialled), std::move(accepted)};
}

Result<ChannelPair> PipePair(const Os& os) {
  const auto [server_reads, client_writes] =
      FERRY_TRY(While("making a pipe", os.descriptors->MakePipe()));
  const auto [client_reads, server_writes] =
      FERRY_TRY(While("making a pipe", os.descriptors->MakePipe()));
  ChannelPtr client = FERRY_TRY(DescriptorChannel(os, client_reads, client_writes));
  ChannelPtr server = FERRY_TRY(DescriptorChannel(os, server_reads, server_writes));
  return ChannelPair{std::move(client), std::move(server)};
}

ChannelCallbacks CallbacksOver(ChannelPtr inner) {
  const std::shared_ptr<Channel> shared = std::move(inner);
  return {.send = [shared](Bytes from,
                           Deadline deadline) { return shared->Write({&from, 1}, deadline); },
          .receive = [shared](MutableBytes into,
                              Deadline deadline) { return shared->Read(into, deadline); },
          .close = [shared] { shared->Close(); }};
}

ChannelPtr ScriptedPeer(const Os& os, std::string script, std::string* heard) {
  const auto send = [heard](Bytes from, Deadline /*deadline*/) {
    if (heard != nullptr) heard->append(AsText(from));
    return from.size();
  };
  auto receive = [script = std::move(script), said = size_t{0}](MutableBytes into,
                                                                Deadline /*deadline*/) mutable {
    const size_t count = script.copy(reinterpret_cast<char*>(into.data()), into.size(), said);
    said += count;
    return count;
  };
  return CallbackChannel(os, {send, std::move(receive)});
}

}  // namespace ferry
