#pragma once

#include "channel/stream.h"
#include "ferry/session.h"
#include "wire/packet.h"

namespace ferry::conformance {

// A client that sends exactly what it is given, for what Session would never send. Trouble with the
// channel ends the test; an Exception is returned as an error.
class RawClient {
 public:
  using Items = std::initializer_list<wire::Item>;

  explicit RawClient(ChannelPtr channel, Dialect dialect = Dialect::kFfi)
      : channel_(std::move(channel)), dialect_(dialect) {}

  // Init, and a first request that shows the dialect.
  void Start(const ConnectOptions& options);
  Dialect dialect() const { return dialect_; }
  // What followed the last reply.
  const std::string& payload() const { return payload_; }

  std::string Frame(const wire::Packet& packet, Bytes payload = {}) const;
  // The reply's values last until the next call.
  Result<wire::Packet> Exchange(std::string_view frame);
  Result<wire::Packet> Exchange(const wire::Packet& packet) { return Exchange(Frame(packet)); }
  // The one value of the reply.
  Result<wire::Item> SystemCall(wire::Opcode opcode, Items items);

  uint64_t GetGlobal(std::string_view name);
  // The handle that the call returns.
  uint64_t CallForHandle(uint64_t function, Items arguments);
  Status FreeHandle(uint64_t handle, ValueKind kind);
  // On the CPU.
  uint64_t Allocate(Bytes contents);
  Status CopyTo(const wire::TensorDescriptor& tensor, Bytes payload);
  Result<std::string> CopyFrom(const wire::TensorDescriptor& tensor, uint64_t bytes);

  // A descriptor of bytes on the CPU. `shape` must outlive it.
  static wire::TensorDescriptor Describe(uint64_t data, const Shape& shape,
                                         uint64_t byte_offset = 0) {
    return {data, DeviceId(), DType::Of<uint8_t>(), wire::TensorDescriptor::ExtentsOf(shape),
            byte_offset};
  }

 private:
  ChannelPtr channel_;
  InputBuffer input_{*channel_};
  wire::Decoder decoder_{Limits()};
  Dialect dialect_;
  bool dialect_is_known_ = false;
  std::string payload_;
};

}  // namespace ferry::conformance
