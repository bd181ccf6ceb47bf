// A client's arguments on their way out, and results on their way in.
#pragma once

#include <array>
#include <vector>

#include "rpc/peer.h"

namespace ferry {

// One reference to a function, module or object of the server's.
class RemoteHandle {
 public:
  RemoteHandle(std::shared_ptr<Peer> peer, ValueKind kind, uint64_t id)
      : peer_(std::move(peer)), kind_(kind), id_(id) {}
  RemoteHandle(const RemoteHandle&) = delete;
  virtual ~RemoteHandle() {
    (void)peer_->link().Release(kind_, id_);
  }  // an ended session holds nothing

  Peer& peer() const { return *peer_; }
  uint64_t id() const { return id_; }

 private:
  const std::shared_ptr<Peer> peer_;
  const ValueKind kind_;
  const uint64_t id_;
};

// Arguments as the wire has them. They refer to the values that they were made from.
class WireArguments {
 public:
  // Refuses, by its index, an argument that cannot go to this peer.
  Status Assign(Peer& peer, Args args, Deadline deadline);
  std::span<const wire::Item> items() const { return items_; }

 private:
  // Raw, so that a call pays only for the items that it has.
  static constexpr size_t kFew = 16;
  alignas(wire::Item) std::array<std::byte, kFew * sizeof(wire::Item)> few_;
  std::vector<wire::Item> many_;
  std::span<wire::Item> items_;
};

// The result in a call's reply. For use in Request::Accept.
Status ReadResult(Peer& peer, Args args, const wire::Packet& reply, InputBuffer& input,
                  Value& result);

}  // namespace ferry
