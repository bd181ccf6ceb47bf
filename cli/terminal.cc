#include "cli/terminal.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <regex>

#include "base/text.h"

namespace ferry::cli {

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::Show(std::string_view text) const {
  if (on_terminal_) fmt::print(stderr, "\r\x1b[K{}", text.substr(0, 79));
}

Result<std::function<bool(const std::string&)>> MakeFilter(const std::string& pattern) {
  try {
    return [regex = std::regex(pattern)](const std::string& name) {
      return std::regex_search(name, regex);
    };
  } catch (const std::regex_error& error) {
    return Fail(Code::kInvalidArgument, "--filter {} is not a regular expression: {}",
                Quote(pattern), error.what());
  }
}

Status CheckWritable(const std::string& path) {
  if (path.empty()) return {};
  std::error_code ignored;
  const bool existed = std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
  if (!std::ofstream(path, std::ios::app)) {
    return Fail(Code::kInvalidArgument, "cannot write {}: {}", Quote(path),
                std::generic_category().message(errno));
  }
  if (!existed) std::filesystem::remove(path, ignored);
  return {};
}

Status WriteReport(const std::string& path, std::string_view contents) {
  if (std::ofstream(path) << contents << std::flush) return {};
  return Fail(Code::kUnavailable, "writing {}: {}", Quote(path),
              std::generic_category().message(errno));
}

}  // namespace ferry::cli
