#include <filesystem>
#include <fstream>
#include <iostream>

#include "base/text.h"
#include "channel/trace_format.h"
#include "cli/commands.h"
#include "wire/conversation.h"

namespace ferry::cli {

Passed Trace(const std::string& path) {
  std::ifstream file;
  if (path != "-") {
    if (std::filesystem::is_directory(path))
      return Fail(Code::kInvalidArgument, "{} is a directory; name a trace in it", Quote(path));
    file.open(path);
    if (!file)
      return Fail(Code::kInvalidArgument, "{}: {}", Quote(path),
                  std::generic_category().message(errno));
  }

  std::optional<uint64_t> microseconds;
  size_t message_count = 0;
  bool well_formed = true;
  wire::Conversation conversation([&](const wire::Message& message) {
    if (std::holds_alternative<wire::Payload>(message.content)) return;
    ++message_count;
    well_formed &= !std::holds_alternative<Error>(message.content);
    const std::string time =
        microseconds ? fmt::format("{:10.3f} ms  ", static_cast<double>(*microseconds) / 1e3) : "";
    fmt::print("{}{}  {}\n", time, message.sender == Role::kClient ? "client" : "server",
               wire::Describe(message));
  });

  size_t line_number = 0;
  for (std::string line; std::getline(path == "-" ? std::cin : file, line);) {
    ++line_number;
    const Status fed = ParseTraceLine(line).and_then([&](const std::optional<TraceRecord>& record) {
      if (!record) return Status();
      microseconds = record->microseconds;
      return conversation.Feed(record->sender, AsBytes(record->bytes));
    });
    if (!fed)
      return Fail(Code::kDataLoss, "{}, line {}: {}", Quote(path), line_number,
                  fed.error().message);
  }
  FERRY_TRY(conversation.Finish());
  if (message_count == 0) return Fail(Code::kDataLoss, "{} holds no messages", Quote(path));
  return well_formed;
}

}  // namespace ferry::cli
