#include "rpc/work_directory.h"

#include "base/heap_block.h"
#include "base/text.h"
#include "os/sync.h"

namespace ferry {
namespace {

constexpr size_t kDepthMax = 64;
constexpr std::string_view kNamePrefix = "ferry-session-";

Result<UniqueFd> OpenDirectory(const Os& os, os::Fd parent, const std::string& name) {
  return Own(os, Quote(name), os.files->Open(parent, name, os::OpenMode::kDirectory));
}

Status MakeDirectoryIfMissing(const Os& os, os::Fd parent, const std::string& name) {
  const os::SysStatus made = os.files->MakeDirectory(parent, name);
  return made || made.error() == std::errc::file_exists ? Status() : While(Quote(name), made);
}

Status RemoveTree(const Os& os, os::Fd parent, const std::string& name) {
  if (const Result<UniqueFd> directory = OpenDirectory(os, parent, name)) {
    for (const std::string& child :
         FERRY_TRY(While(Quote(name), os.files->List(directory->get())))) {
      FERRY_TRY(RemoveTree(os, directory->get(), child));
    }
  }
  const os::SysStatus removed = os.files->Remove(parent, name);
  return removed || removed.error() == std::errc::no_such_file_or_directory
             ? Status()
             : While(Quote(name), removed);
}

// Best effort: what cannot be removed now is tried again by the next session.
void RemoveAbandoned(const Os& os, os::Fd parent) {
  for (const std::string& name : os.files->List(parent).value_or(std::vector<std::string>())) {
    if (!name.starts_with(kNamePrefix)) continue;
    const Result<UniqueFd> directory = OpenDirectory(os, parent, name);
    if (directory && os.files->TryLock(directory->get())) (void)RemoveTree(os, parent, name);
  }
}

Status AwaitLock(const Os& os, const UniqueFd& directory) {
  const Deadline deadline = os.clock->After(std::chrono::seconds(30));
  while (true) {
    const os::SysStatus locked = os.files->TryLock(directory.get());
    if (locked || !IsTransient(locked.error()) || os.clock->HasPassed(deadline))
      return While("locking", locked);
    SleepUntil(os, os.clock->After(std::chrono::microseconds(200)));
  }
}

Result<std::vector<std::string>> SplitName(std::string_view name) {
  if (name.starts_with('/'))
    return Fail(Code::kPermissionDenied, "the name must be relative to the work directory");
  if (name.find('\0') != std::string_view::npos)
    return Fail(Code::kInvalidArgument, "the name holds a NUL");
  std::vector<std::string> parts;
  for (std::optional<std::string_view> rest = name; rest;) {
    const auto [part, after] = SplitAt(*rest, '/');
    rest = after;
    if (part == "..") return Fail(Code::kPermissionDenied, "the name may not hold \"..\"");
    if (!part.empty() && part != ".") parts.emplace_back(part);
    if (parts.size() > kDepthMax)
      return Fail(Code::kInvalidArgument, "the name is more than {} levels deep", kDepthMax);
  }
  return parts;
}

Status RefuseLink(const Os& os, const UniqueFd& directory, const std::string& name) {
  const auto file = os.files->Stat(directory.get(), name);
  if (!file || file->kind != os::FileKind::kLink) return {};
  return Fail(Code::kPermissionDenied, "{} is a link, which could lead out of the work directory",
              Quote(name));
}

}  // namespace

WorkDirectory::~WorkDirectory() {
  if (directory_) (void)RemoveTree(os_, parent_.get(), name_);  // or else the next session does
}

Status WorkDirectory::Create() {
  std::string root = root_.empty() ? os_.processes->Environment("TMPDIR").value_or("") : root_;
  if (root.empty()) root = "/tmp";
  const std::string parent_path = fmt::format("{}/ferry-{}", root, os_.processes->User());
  FERRY_TRY(MakeDirectoryIfMissing(os_, os::kCurrentDirectory, parent_path));
  parent_ = FERRY_TRY(OpenDirectory(os_, os::kCurrentDirectory, parent_path));
  const os::FileInfo info =
      FERRY_TRY(While(Quote(parent_path), os_.descriptors->Stat(parent_.get())));
  if (info.owner != os_.processes->User() || (info.permissions & 077) != 0) {
    return Fail(Code::kPermissionDenied, "{} is not this user's alone", Quote(parent_path));
  }

  // Held so that nobody takes the new directory for an abandoned one before it is locked.
  const UniqueFd parent_lock = FERRY_TRY(OpenDirectory(os_, parent_.get(), "."));
  FERRY_TRY(AwaitLock(os_, parent_lock));
  RemoveAbandoned(os_, parent_.get());
  name_ = std::string(kNamePrefix) + RandomHex(os_, 8);
  path_ = fmt::format("{}/{}", parent_path, name_);
  FERRY_TRY(While(Quote(path_), os_.files->MakeDirectory(parent_.get(), name_)));
  directory_ = FERRY_TRY(OpenDirectory(os_, parent_.get(), name_));
  return AwaitLock(os_, directory_);
}

Result<WorkDirectory::Location> WorkDirectory::Locate(std::string_view name,
                                                      bool make_directories) {
  std::vector<std::string> parts = FERRY_TRY(SplitName(name));
  if (!directory_) {
    if (const Status created = Create(); !created)
      return Explain(created.error(), "making the work directory");
  }
  Location location{FERRY_TRY(OpenDirectory(os_, directory_.get(), ".")), "."};
  if (parts.empty()) return location;
  location.leaf = std::move(parts.back());
  parts.pop_back();
  for (const std::string& part : parts) {
    FERRY_TRY(RefuseLink(os_, location.directory, part));
    if (make_directories) FERRY_TRY(MakeDirectoryIfMissing(os_, location.directory.get(), part));
    location.directory = FERRY_TRY(OpenDirectory(os_, location.directory.get(), part));
  }
  FERRY_TRY(RefuseLink(os_, location.directory, location.leaf));
  return location;
}

Status WorkDirectory::Write(std::string_view name, Bytes contents) {
  if (contents.size() > file_bytes_max_) {
    return Fail(Code::kResourceExhausted, "a file of {} bytes exceeds the limit of {}",
                contents.size(), file_bytes_max_);
  }
  const Location location = FERRY_TRY(Locate(name, /*make_directories=*/true));
  if (location.leaf == ".") return Fail(Code::kInvalidArgument, "the name is empty");
  const os::Fd directory = location.directory.get();
  const std::string partial = ".upload-" + RandomHex(os_, 8);
  const UniqueFd file = FERRY_TRY(
      Own(os_, "creating it", os_.files->Open(directory, partial, os::OpenMode::kCreate)));
  const os::SysStatus written = WriteFully(os_, file.get(), contents).and_then([&] {
    return os_.files->Rename(directory, partial, location.leaf);
  });
  if (!written) (void)os_.files->Remove(directory, partial);
  return While("writing it", written);
}

Result<Value> WorkDirectory::Read(std::string_view name) {
  const Location location = FERRY_TRY(Locate(name, /*make_directories=*/false));
  const UniqueFd file =
      FERRY_TRY(Own(os_, "opening it",
                    os_.files->Open(location.directory.get(), location.leaf, os::OpenMode::kRead)));
  const os::FileInfo info = FERRY_TRY(While("opening it", os_.descriptors->Stat(file.get())));
  if (info.kind != os::FileKind::kRegular)
    return Fail(Code::kInvalidArgument, "it is not a regular file");
  const auto contents = std::make_shared<HeapBlock>();
  if (info.bytes > file_bytes_max_ || info.bytes > PTRDIFF_MAX ||
      !contents->Resize(static_cast<size_t>(info.bytes) + 1)) {
    return Fail(Code::kResourceExhausted, "a file of {} bytes is too large; the limit is {}",
                info.bytes, file_bytes_max_);
  }
  size_t size = 0;
  while (size < info.bytes) {
    const auto count = os_.descriptors->Read(
        file.get(), {contents->data() + size, static_cast<size_t>(info.bytes) - size});
    if (!count && count.error() == std::errc::interrupted) continue;
    if (FERRY_TRY(While("reading it", count)) == 0) break;
    size += *count;
  }
  return Value::Share(ValueKind::kBytes, {contents->data(), size}, contents);
}

Status WorkDirectory::Remove(std::string_view name) {
  const Result<Location> location = Locate(name, /*make_directories=*/false);
  if (!location)
    return location.error().code == Code::kNotFound ? Status() : Failure(location.error());
  if (location->leaf == ".") return Fail(Code::kInvalidArgument, "the name is empty");
  return RemoveTree(os_, location->directory.get(), location->leaf);
}

Result<std::string> WorkDirectory::List(std::string_view name) {
  const Location location = FERRY_TRY(Locate(name, /*make_directories=*/false));
  const UniqueFd directory = FERRY_TRY(OpenDirectory(os_, location.directory.get(), location.leaf));
  const std::string path = FERRY_TRY(PathOf(name));
  std::string listing;
  for (const std::string& child :
       FERRY_TRY(While("listing it", os_.files->List(directory.get())))) {
    listing += fmt::format("{}/{},", path, child);
  }
  return listing;
}

Result<std::string> WorkDirectory::PathOf(std::string_view name) {
  const Result<Location> location = Locate(name, /*make_directories=*/false);
  if (!location && (!directory_ || location.error().code != Code::kNotFound))
    return Failure(location.error());
  std::string path = path_;
  for (const std::string& part : FERRY_TRY(SplitName(name))) path += "/" + part;
  return path;
}

}  // namespace ferry
