// Ferry's client against Apache TVM's server: as a middle hop, and behind one. Only valid traffic
// is sent. The arguments are the command that starts TVM's server.
#include "ferry/conformance.h"
#include "ferry/subprocess.h"
#include "rpc/server_for_test.h"

namespace ferry::conformance {
namespace {

void RegisterHop(const std::string& name, const Endpoint& middle, const Endpoint& last,
                 Dialect dialect) {
  const auto open = [middle]() { return OpenChannel(LinuxOs(), middle); };
  const ConnectOptions options{.dialect = dialect, .constructor = Must(HopsThrough({last}))};
  Register(RpcSubject{{.name = name, .transfer_bytes_max = 1 << 20}, open, options});
  Register(
      DeviceSubject{{name}, [=]() -> Result<Device> {
                      return FERRY_TRY(Session::Connect(LinuxOs(), middle, options)).GetDevice();
                    }});
}

int Main(const std::vector<std::string>& command) {
  const Subprocess tvm = Must(Subprocess::Start(LinuxOs(), command));
  const Endpoint tvm_endpoint = Must(tvm.ReadEndpoint(std::chrono::minutes(2)));
  const TestServer ferry;
  // That case sends pieces as they are, and TVM's hop loses their offsets.
  RegisterOnly(
      [](const std::string& name) { return !name.ends_with(".CopiesAsAStockClientDoes"); });
  RegisterHop("tvm-then-ferry", tvm_endpoint, ferry.server.endpoint(), Dialect::kFfi);
  // Ferry translates, so here a legacy client reaches a server of the other dialect. A second
  // session would wait for TVM to finish the first, behind a middle hop that has already let it in.
  RegisterOnly([](const std::string& name) {
    return !name.ends_with(".SessionsRunSideBySide") &&
           !name.ends_with(".ForeignTensorIsRefusedBeforeSending");
  });
  RegisterHop("ferry-then-tvm", ferry.server.endpoint(), tvm_endpoint, Dialect::kLegacy);
  const int failed = RUN_ALL_TESTS();
  return testing::UnitTest::GetInstance()->successful_test_count() >= 50 ? failed : 1;
}

}  // namespace
}  // namespace ferry::conformance

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return ferry::conformance::Main({argv + 1, argv + argc});
}
