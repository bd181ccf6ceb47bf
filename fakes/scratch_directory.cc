#include "ferry/scratch_directory.h"

#include <cstdlib>
#include <filesystem>

namespace ferry {

ScratchDirectory::ScratchDirectory()
    : path_(std::filesystem::temp_directory_path() / "ferry.XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), path_);
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ferry
