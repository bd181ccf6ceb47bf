#include "ferry/process_stats.h"

#include <filesystem>
#include <fstream>

namespace ferry {
namespace {

int64_t ReadField(const std::string& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name))
      return std::stoll(line.substr(name.size())) * (line.ends_with("kB") ? 1024 : 1);
  }
  throw std::runtime_error(path + " has no " + std::string(name));
}

}  // namespace

int64_t ProcessStats::Threads() const {
  return ReadField("/proc/" + process + "/status", "Threads:");
}
int64_t ProcessStats::ResidentBytes() const {
  return ReadField("/proc/" + process + "/status", "VmRSS:");
}
int64_t ProcessStats::PeakResidentBytes() const {
  return ReadField("/proc/" + process + "/status", "VmHWM:");
}
void ProcessStats::ResetPeak() const { std::ofstream("/proc/" + process + "/clear_refs") << 5; }

int64_t ProcessStats::Descriptors() const {
  return std::distance(std::filesystem::directory_iterator("/proc/" + process + "/fd"), {});
}

int64_t AvailableMemoryBytes() { return ReadField("/proc/meminfo", "MemAvailable:"); }

std::string SiblingProgram(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace ferry
