// A client's arguments on their way out, and results on their way in.
#pragma once

#include <memory_resource>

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
  alignas(wire::Item) std::array<std::byte, 16 * sizeof(wire::Item)> inline_storage_;
  std::pmr::monotonic_buffer_resource storage_{inline_storage_.data(), inline_storage_.size()};
  std::pmr::vector<wire::Item> items_{&storage_};
};

// The result in a call's reply. For use in Request::Accept.
Status ReadResult(Peer& peer, Args args, const wire::Packet& reply, InputBuffer& input,
                  Value& result);

}  // namespace ferry
