#include <dlfcn.h>

#include "os/linux.h"

namespace ferry::os {
namespace {

class LinuxLibrary final : public Library {
 public:
  explicit LinuxLibrary(void* handle) : handle_(handle) {}
  ~LinuxLibrary() override { dlclose(handle_); }
  void* Find(const std::string& symbol) override { return dlsym(handle_, symbol.c_str()); }

 private:
  void* handle_;
};

class LinuxLibraries final : public Libraries {
 public:
  Result<std::unique_ptr<Library>> Load(const std::string& path) override {
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) return Fail(Code::kNotFound, "{}", dlerror());
    return std::make_unique<LinuxLibrary>(handle);
  }
};

}  // namespace

Libraries* MakeLinuxLibraries() { return new LinuxLibraries; }

}  // namespace ferry::os
