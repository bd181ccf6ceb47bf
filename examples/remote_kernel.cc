// Serves a function, and calls it on a tensor in the server's memory.
#include <ferry/server.h>
#include <ferry/session.h>
#include <ferry/tensor.h>

namespace {

ferry::Status Scale(const ferry::Tensor& tensor, float factor) {
  std::vector<float> values = FERRY_TRY(tensor.ToVector<float>());
  for (float& value : values) value *= factor;
  return tensor.CopyFrom(values);
}

ferry::Status Run(const ferry::Os& os) {
  ferry::Service service(os);
  FERRY_TRY(service.registry.Register("scale", Scale, {"tensor", "factor"}));
  const auto endpoint = FERRY_TRY(ferry::Endpoint::Parse("tcp://127.0.0.1:0?key=example"));
  const auto server = FERRY_TRY(ferry::Server::Start(os, endpoint, service));

  const auto session = FERRY_TRY(ferry::Session::Connect(os, server.endpoint()));
  const auto device = FERRY_TRY(session.GetDevice());
  const auto tensor = FERRY_TRY(ferry::Tensor::Empty(device, ferry::DType::Of<float>(), {2, 2}));
  FERRY_TRY(tensor.CopyFrom(std::vector<float>{1, 2, 3, 4}));

  const auto scale = FERRY_TRY(session.Get<void(ferry::Tensor, float)>("scale"));
  FERRY_TRY(scale(tensor, 2.5));
  const std::vector<float> values = FERRY_TRY(tensor.ToVector<float>());
  fmt::print("{} {} {} {}\n", values[0], values[1], values[2], values[3]);

  // Types are checked on every call, and the session goes on after an error.
  const auto wrong = session.Call("scale", tensor, "twice");
  if (!wrong) fmt::print("{}\n", wrong.error().message);
  return {};
}

}  // namespace

int main() {
  const ferry::Status status = Run(ferry::LinuxOs());
  if (!status) fmt::print(stderr, "{}\n", status.error().ToString());
  return status ? 0 : 1;
}
