#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/linux.h"

namespace ferry::os {
namespace {

constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW;

SysResult<MutableBytes> MapPages(size_t bytes, int flags, Fd fd) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (pages == MAP_FAILED) return Errno();
  return MutableBytes(static_cast<std::byte*>(pages), bytes);
}

class LinuxMemory final : public Memory {
 public:
  SysResult<MutableBytes> Map(size_t bytes) override {
    const MutableBytes mapping = FERRY_TRY(MapPages(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1));
    madvise(mapping.data(), bytes, MADV_HUGEPAGE);
    return mapping;
  }

  SysResult<MutableBytes> MapShared(Fd segment, size_t bytes) override {
    return MapPages(bytes, MAP_SHARED, segment);
  }

  void Unmap(MutableBytes mapping) override { munmap(mapping.data(), mapping.size()); }

  SysResult<Fd> MakeSegment(size_t bytes) override {
    const Fd fd = FERRY_TRY(Checked<Fd>(memfd_create("ferry", MFD_CLOEXEC | MFD_ALLOW_SEALING)));
    if (ftruncate(fd, static_cast<off_t>(bytes)) == 0 &&
        fcntl(fd, F_ADD_SEALS, kSizeSeals | F_SEAL_SEAL) == 0) {
      return fd;
    }
    const auto error = Errno();
    close(fd);
    return error;
  }

  bool IsSizeSealed(Fd segment) override {
    const int seals = fcntl(segment, F_GET_SEALS);
    return seals >= 0 && (seals & kSizeSeals) == kSizeSeals;
  }

  uint64_t PhysicalBytes() override {
    return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(getpagesize());
  }
};

}  // namespace

Memory* MakeLinuxMemory() { return new LinuxMemory; }

}  // namespace ferry::os
