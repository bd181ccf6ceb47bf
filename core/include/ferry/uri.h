// The one URI grammar of the library and of every command.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/device_id.h"
#include "ferry/result.h"

namespace ferry {

// Where a server is, or how to start one:
//   tcp://HOST:PORT?key=K    HOST is a name, an IPv4 address or an [IPv6] address
//   unix://PATH?key=K
//   shm://NAME?key=K
//   exec:COMMAND             a child that serves on its standard input and output
//   pipe:COMMAND             a child that serves on two descriptors, named by its last arguments
// Paths, names and keys may hold %XX escapes. A command is split at spaces, outside quotes, and no
// shell sees it.
struct Endpoint {
  enum class Scheme : uint8_t { kTcp, kUnix, kShm, kExec, kPipe };
  static constexpr uint16_t kDefaultPort = 9090;

  static Result<Endpoint> Parse(std::string_view uri);

  // A child is its parent's alone, so it has no handshake and no key.
  bool is_child() const { return scheme == Scheme::kExec || scheme == Scheme::kPipe; }
  // Without the key: for messages and logs.
  std::string ToString() const;
  // With the key: Parse gives this endpoint back.
  std::string ToUri() const;
  bool operator==(const Endpoint&) const = default;

  Scheme scheme = Scheme::kTcp;
  std::string address;  // the host, path or name
  uint16_t port = 0;
  std::vector<std::string> command;
  std::string key;
};

// A device (`cpu:0`), an endpoint, or a device behind an endpoint (`ENDPOINT#cuda:0`).
struct Target {
  static Result<Target> Parse(std::string_view uri);

  std::string ToString() const;

  std::optional<Endpoint> endpoint;
  std::optional<DeviceId> device;
};

// Fails for a key that the handshake cannot carry.
Status CheckKey(std::string_view key);

}  // namespace ferry
