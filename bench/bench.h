// `ferry bench`.
#pragma once

#include <string>
#include <vector>

#include "ferry/result.h"

namespace ferry::bench {

struct Options {
  std::vector<std::string> targets;
  std::string filter;
  std::string json_path;
  std::string tvm_python;
  int rounds = 5;
};

// Prints the table. False if a measurement failed or its data was wrong.
Result<bool> Run(const Options& options);

}  // namespace ferry::bench
