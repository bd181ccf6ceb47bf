#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "os/linux.h"

namespace ferry::os {
namespace {

static_assert(kCurrentDirectory == AT_FDCWD);

int OpenFlags(OpenMode mode) {
  switch (mode) {
    case OpenMode::kRead:
      return O_RDONLY | O_NOFOLLOW | O_NONBLOCK;  // a FIFO must not stall the open
    case OpenMode::kDirectory:
      return O_RDONLY | O_NOFOLLOW | O_DIRECTORY;
    case OpenMode::kCreate:
      return O_WRONLY | O_CREAT | O_EXCL;
    case OpenMode::kReplace:
      return O_WRONLY | O_CREAT | O_TRUNC;
  }
  return O_RDONLY;
}

class LinuxFiles final : public Files {
 public:
  SysResult<Fd> Open(Fd directory, const std::string& path, OpenMode mode) override {
    return Checked<Fd>(openat(directory, path.c_str(), OpenFlags(mode) | O_CLOEXEC, 0600));
  }

  SysResult<FileInfo> Stat(Fd directory, const std::string& path) override {
    struct stat status{};
    FERRY_TRY(Checked(fstatat(directory, path.c_str(), &status, AT_SYMLINK_NOFOLLOW)));
    return ToFileInfo(status);
  }

  SysStatus MakeDirectory(Fd directory, const std::string& path) override {
    return Checked(mkdirat(directory, path.c_str(), 0700));
  }

  SysStatus Rename(Fd directory, const std::string& from, const std::string& to) override {
    return Checked(renameat(directory, from.c_str(), directory, to.c_str()));
  }

  SysStatus Remove(Fd directory, const std::string& path) override {
    if (unlinkat(directory, path.c_str(), 0) == 0) return {};
    if (errno != EISDIR) return Errno();
    return Checked(unlinkat(directory, path.c_str(), AT_REMOVEDIR));
  }

  SysResult<std::vector<std::string>> List(Fd directory) override {
    dirent** entries = nullptr;
    const int count =
        FERRY_TRY(Checked<int>(scandirat(directory, ".", &entries, nullptr, nullptr)));
    std::vector<std::string> names;
    for (dirent* entry : std::span(entries, static_cast<size_t>(count))) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
      std::free(entry);
    }
    std::free(static_cast<void*>(entries));
    std::ranges::sort(names);
    return names;
  }

  SysStatus TryLock(Fd fd) override { return Checked(flock(fd, LOCK_EX | LOCK_NB)); }
};

FileKind KindOf(mode_t mode) {
  if (S_ISREG(mode)) return FileKind::kRegular;
  if (S_ISDIR(mode)) return FileKind::kDirectory;
  if (S_ISLNK(mode)) return FileKind::kLink;
  if (S_ISSOCK(mode)) return FileKind::kSocket;
  if (S_ISFIFO(mode)) return FileKind::kPipe;
  return FileKind::kOther;
}

}  // namespace

FileInfo ToFileInfo(const struct stat& status) {
  return {KindOf(status.st_mode), static_cast<uint64_t>(status.st_size), status.st_uid,
          status.st_mode & 0777};
}

Files* MakeLinuxFiles() { return new LinuxFiles; }

}  // namespace ferry::os
