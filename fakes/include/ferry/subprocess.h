#pragma once

#include <string>
#include <vector>

#include "ferry/channel.h"

namespace ferry {

// A program whose standard input and output are ours, in a process group of its own. Destroying
// this closes its input and sends it SIGTERM, then kills it if it stays.
class Subprocess {
 public:
  static Result<Subprocess> Start(const Os& os, std::vector<std::string> command,
                                  bool with_errors = false);
  Subprocess(Subprocess&&) = default;
  ~Subprocess();

  os::Child& child() const { return *child_; }
  Status Send(std::string_view text, Duration timeout) const;
  // Without the line break.
  Result<std::string> ReadLine(Duration timeout) const;

  // The URI in the first line that a server prints.
  Result<Endpoint> ReadEndpoint(Duration timeout) const;

 private:
  Subprocess(const Os& os, std::unique_ptr<os::Child> child, ChannelPtr pipes)
      : os_(os), child_(std::move(child)), pipes_(std::move(pipes)) {}

  const Os& os_;
  std::unique_ptr<os::Child> child_;
  ChannelPtr pipes_;
};

}  // namespace ferry
