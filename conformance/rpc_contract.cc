#include "conformance/rpc_contract.h"

#include <future>

namespace ferry::conformance {

Result<Session> RpcContract::Connect(const ConnectOptions& options) const {
  return Session::Attach(os(), FERRY_TRY(subject().open()), options);
}

const Session& RpcContract::session() {
  if (!session_) session_ = Must(Connect(subject().options));
  return *session_;
}

RawClient& RpcContract::raw() {
  if (!raw_) {
    raw_ = std::make_unique<RawClient>(Must(subject().open()));
    raw_->Start(subject().options);
  }
  return *raw_;
}

ChannelPtr RpcContract::AnotherChannel() {
  auto opening = std::async(std::launch::async, subject().open);
  if (subject().offers_everything ||
      opening.wait_for(std::chrono::seconds(2)) == std::future_status::ready) {
    return Must(opening.get());
  }
  // The waiting connection is seen through, since abandoning it can stop such a server.
  if (session_) session_->Close();
  raw_.reset();
  Must(Session::Attach(os(), Must(opening.get()), subject().options));
  Lacks("a second session at the same time");
}

Session RpcContract::AnotherSession() {
  return Must(Session::Attach(os(), AnotherChannel(), subject().options));
}

std::unique_ptr<RawClient> RpcContract::AnotherRawClient() {
  auto client = std::make_unique<RawClient>(AnotherChannel());
  client->Start(subject().options);
  return client;
}

Function RpcContract::Need(std::string_view name, std::string_view older_name) {
  Result<Function> function = session().GetFunction(name, kPatience);
  if (!function && !older_name.empty()) function = session().GetFunction(older_name, kPatience);
  if (!function && function.error().code == Code::kNotFound) Lacks(name);
  return Must(std::move(function));
}

uint64_t RpcContract::NeedRaw(std::string_view name) {
  const uint64_t handle = raw().GetGlobal(name);
  if (handle == 0) Lacks(name);
  return handle;
}

Endpoint RpcContract::NeedEndpoint() const {
  if (!subject().endpoint) SkipTest("this channel has no handshake");
  return Must(subject().endpoint());
}

void RpcContract::Lacks(std::string_view what) const {
  const std::string reason = fmt::format("the server does not offer {}", what);
  if (subject().offers_everything) AbortTest(reason);
  SkipTest(reason);
}

Tensor RpcContract::RemoteTensor(DType dtype, Shape shape, Bytes contents) {
  Tensor tensor = Must(Tensor::Empty(cpu(), dtype, std::move(shape), kPatience));
  Must(tensor.CopyFromBytes(contents, kPatience));
  return tensor;
}

std::vector<std::byte> RpcContract::Contents(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.byte_size());
  Must(tensor.CopyToBytes(bytes, kPatience));
  return bytes;
}

void Register(const RpcSubject& subject) {
  RegisterCallCases(subject);
  RegisterTensorCases(subject);
  RegisterRefusalCases(subject);
}

}  // namespace ferry::conformance
