// What /proc says of a process, for tests of leaks and of memory use.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferry {

// `process` is a process id, or "self".
struct ProcessStats {
  std::string process = "self";

  int64_t Threads() const;
  int64_t Descriptors() const;
  int64_t ResidentBytes() const;
  // The most that has been resident since ResetPeak.
  int64_t PeakResidentBytes() const;
  void ResetPeak() const;
};

// What the machine could hand out without swapping.
int64_t AvailableMemoryBytes();

// The path of a program in the same directory as this one.
std::string SiblingProgram(std::string_view name);

}  // namespace ferry
