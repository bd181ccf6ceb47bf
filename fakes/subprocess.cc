#include "ferry/subprocess.h"

#include "channel/pipe_channel.h"

namespace ferry {

Result<Subprocess> Subprocess::Start(const Os& os, std::vector<std::string> command,
                                     bool with_errors) {
  auto [its_input, we_write] = FERRY_TRY(Own(os, "making a pipe", os.descriptors->MakePipe()));
  auto [we_read, its_output] = FERRY_TRY(Own(os, "making a pipe", os.descriptors->MakePipe()));
  os::SpawnOptions options{std::move(command),
                           {{its_input.get(), 0}, {its_output.get(), 1}},
                           /*own_process_group=*/true};
  if (with_errors) options.descriptors.push_back({its_output.get(), 2});
  auto child =
      FERRY_TRY(While("starting " + options.command.front(), os.processes->Spawn(options)));
  ChannelPtr pipes = FERRY_TRY(
      MakePipeChannel(os, std::move(we_read), std::move(we_write), {options.command.front()}));
  return Subprocess(os, std::move(child), std::move(pipes));
}

Subprocess::~Subprocess() {
  if (!child_) return;
  pipes_.reset();
  child_->Send(os::Signal::kTerminate);
  child_->Wait(os_.clock->After(std::chrono::seconds(10)));
}

Status Subprocess::Send(std::string_view text, Duration timeout) const {
  return pipes_->WriteFully(AsBytes(text), os_.clock->After(timeout));
}

Result<std::string> Subprocess::ReadLine(Duration timeout) const {
  const Deadline deadline = os_.clock->After(timeout);
  std::string line;
  for (char c = 0;; line += c) {
    const Status read = pipes_->ReadFully(std::as_writable_bytes(std::span(&c, 1)), deadline);
    if (!read) return Explain(read.error(), "reading from {}", pipes_->peer());
    if (c == '\n') return line;
  }
}

Result<Endpoint> Subprocess::ReadEndpoint(Duration timeout) const {
  const std::string line = FERRY_TRY(ReadLine(timeout));
  return Endpoint::Parse(line.substr(line.rfind(' ') + 1));
}

}  // namespace ferry
