#pragma once

#include "channel/stream.h"
#include "os/backstop.h"
#include "wire/packet.h"

namespace ferry {

// A server's replies on their way out. While more requests are waiting, replies are gathered into
// one write; if the next request turns out to be slow, a Backstop sends them meanwhile. Once a
// write has failed, every later one does, so nothing can follow half a frame.
class ReplyWriter {
 public:
  ReplyWriter(const Os& os, Channel& channel, Deadline deadline);

  // `payload` is some or all of what follows a CopyAck. If it is lent, it stays as it is until the
  // channel has been reclaimed.
  Status Send(Dialect dialect, const wire::Packet& reply, bool more_to_come, Bytes payload = {},
              bool lend = false);
  Status SendMorePayload(Bytes payload);
  Status Flush() { return holding_ ? FlushHeld() : Status(); }
  // Waits until the client has read all that was lent.
  Status Reclaim() { return lending_ ? ReclaimLent() : Status(); }
  bool failed();
  // Allows for some last words after the session's own deadline.
  void ExtendDeadline(Deadline deadline);

 private:
  Status FlushHeld();
  Status ReclaimLent();
  Status WriteLocked();

  Channel& channel_;
  bool holding_ = false;  // these two belong to the session's thread
  bool lending_ = false;
  Mutex mutex_;
  Deadline deadline_;
  ByteWriter out_;
  Status status_;
  bool held_lately_ = false;
  Backstop backstop_;
};

}  // namespace ferry
