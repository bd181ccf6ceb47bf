#include "base/text.h"
#include "channel/trace_format.h"
#include "os/descriptor.h"
#include "os/sync.h"

namespace ferry {
namespace {

class Tracing final : public Channel {
 public:
  Tracing(const Os& os, ChannelPtr inner, Role role, UniqueFd file)
      : os_(os), inner_(std::move(inner)), role_(role), file_(std::move(file)) {}

  Result<size_t> Read(MutableBytes into, Deadline deadline) override {
    const size_t count = FERRY_TRY(inner_->Read(into, deadline));
    FERRY_TRY(Record(role_ == Role::kClient ? Role::kServer : Role::kClient, into.first(count)));
    return count;
  }

  Result<size_t> Write(std::span<const Bytes> pieces, Deadline deadline) override {
    const size_t count = FERRY_TRY(inner_->Write(pieces, deadline));
    size_t left = count;
    for (const Bytes piece : pieces) {
      const size_t written = std::min(left, piece.size());
      FERRY_TRY(Record(role_, piece.first(written)));
      left -= written;
    }
    return count;
  }

  void Close() override { inner_->Close(); }
  std::string peer() const override { return inner_->peer(); }

 private:
  Status Record(Role sender, Bytes bytes) {
    constexpr size_t kLineBytesMax = 32 << 10;
    const Lock lock(mutex_);
    const auto elapsed = (os_.clock->Now() - start_) / std::chrono::microseconds(1);
    for (size_t at = 0; at < bytes.size(); at += kLineBytesMax) {
      const Bytes part = bytes.subspan(at, std::min(kLineBytesMax, bytes.size() - at));
      const std::string line = FormatTraceLine(sender, part, static_cast<uint64_t>(elapsed));
      FERRY_TRY(While("writing the trace", ferry::WriteFully(os_, file_.get(), AsBytes(line))));
    }
    return {};
  }

  const Os& os_;
  const ChannelPtr inner_;
  const Role role_;
  const UniqueFd file_;
  const Instant start_ = os_.clock->Now();
  Mutex mutex_{os_};
};

}  // namespace

Result<ChannelPtr> TracingChannel(const Os& os, ChannelPtr inner, Role role,
                                  const std::string& path) {
  const std::string doing = "writing the trace " + Quote(path);
  UniqueFd file = FERRY_TRY(
      Own(os, doing, os.files->Open(os::kCurrentDirectory, path, os::OpenMode::kReplace)));
  const std::string heading = fmt::format("{}{}\n", kTraceHeading, kTraceVersion);
  FERRY_TRY(While(doing, WriteFully(os, file.get(), AsBytes(heading))));
  return std::make_unique<Tracing>(os, std::move(inner), role, std::move(file));
}

}  // namespace ferry
