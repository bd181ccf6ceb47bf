// Connecting and listening, for the tcp, unix and shm schemes.
#pragma once

#include <optional>

#include "ferry/uri.h"
#include "os/descriptor.h"

namespace ferry {

// Tries every address of a host.
Result<UniqueFd> ConnectSocket(const Os& os, const Endpoint& endpoint, Deadline deadline);

struct AcceptedSocket {
  UniqueFd socket;
  std::string peer;
};

// Destroying it removes the file of a Unix socket.
class ListeningSocket {
 public:
  static Result<ListeningSocket> Open(const Os& os, const Endpoint& endpoint);
  ListeningSocket(ListeningSocket&&) = default;
  ~ListeningSocket();

  os::Fd fd() const { return socket_.get(); }
  const Endpoint& endpoint() const { return endpoint_; }
  // Nothing if no one who may connect is waiting.
  Result<std::optional<AcceptedSocket>> TryAccept();

 private:
  ListeningSocket(const Os& os, UniqueFd socket, Endpoint endpoint)
      : os_(os), socket_(std::move(socket)), endpoint_(std::move(endpoint)) {}

  const Os& os_;
  UniqueFd socket_;
  Endpoint endpoint_;
};

}  // namespace ferry
