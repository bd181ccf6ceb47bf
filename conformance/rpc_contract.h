// The fixture of the RPC suite, whose cases are in three files.
#pragma once

#include "conformance/raw_client.h"
#include "conformance/suite.h"
#include "ferry/tensor.h"

namespace ferry::conformance {

class RpcContract : public Contract<RpcSubject> {
 public:
  using Contract::Contract;

 protected:
  // A case uses session() or raw(), and another connection only through the two below them.
  const Session& session();
  RawClient& raw();
  // These skip if the server takes one session at a time.
  Session AnotherSession();
  std::unique_ptr<RawClient> AnotherRawClient();

  Result<Session> Connect(const ConnectOptions& options) const;
  Device cpu() { return Must(session().GetDevice({}, kPatience)); }

  // The first of these names that the server has. Skips if it has none.
  Function Need(std::string_view name, std::string_view older_name = {});
  uint64_t NeedRaw(std::string_view name);
  Endpoint NeedEndpoint() const;

  template <class T, class... Ts>
  static T Call(const Function& function, const Ts&... args) {
    return Must(Must(function.Within(kPatience, args...)).template As<T>());
  }

  Tensor RemoteTensor(DType dtype, Shape shape, Bytes contents);
  static std::vector<std::byte> Contents(const Tensor& tensor);

 private:
  [[noreturn]] void Lacks(std::string_view what) const;
  ChannelPtr AnotherChannel();

  std::optional<Session> session_;
  std::unique_ptr<RawClient> raw_;
};

void RegisterCallCases(const RpcSubject& subject);
void RegisterTensorCases(const RpcSubject& subject);
void RegisterRefusalCases(const RpcSubject& subject);

}  // namespace ferry::conformance
