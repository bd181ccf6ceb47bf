// What the commands that report share.
#pragma once

#include <functional>
#include <string>

#include "ferry/result.h"

namespace ferry::cli {

// One line on standard error that is rewritten as work goes on, if that is a terminal.
class Progress {
 public:
  Progress();
  ~Progress() { Clear(); }
  void Show(std::string_view text) const;
  void Clear() const { Show(""); }

 private:
  bool on_terminal_;
};

// Whether a name holds a match of the user's regular expression. An empty one matches all.
Result<std::function<bool(const std::string&)>> MakeFilter(const std::string& pattern);

// Fails now, before any long work, if a report cannot be written there. Changes no existing file.
Status CheckWritable(const std::string& path);
Status WriteReport(const std::string& path, std::string_view contents);

}  // namespace ferry::cli
