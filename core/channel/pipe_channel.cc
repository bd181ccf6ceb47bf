#include "channel/pipe_channel.h"

#include "channel/blocking.h"
#include "os/sync.h"

namespace ferry {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// Below this, copying costs less than pinning pages and waiting to get them back.
constexpr size_t kLendBytesMin = 32 << 10;
// Linux's default limit for users other than root.
constexpr size_t kLargePipeBytes = 1 << 20;
// How long a child may take to leave by itself.
constexpr Duration kExitTime = milliseconds(500);

class PipeChannel final : public Channel {
 public:
  PipeChannel(const Os& os, UniqueFd reading, UniqueFd writing, UniqueFd alarm, PipeOptions options)
      : os_(os),
        alarm_(std::move(alarm)),
        options_(std::move(options)),
        in_{std::move(reading), Mutex(os), Poller(os)},
        out_{std::move(writing), Mutex(os), Poller(os)} {}
  ~PipeChannel() override { Close(); }

  Result<size_t> Read(MutableBytes into, Deadline deadline) override {
    const size_t count = FERRY_TRY(
        Transfer(in_, deadline, [&] { return os_.descriptors->Read(in_.fd.get(), into); }));
    if (count == 0) FERRY_TRY(CheckChildLeftCleanly(deadline));
    return count;
  }

  Result<size_t> Write(std::span<const Bytes> pieces, Deadline deadline) override {
    return Transfer(out_, deadline, [&] {
      GrowPipeFor(pieces.back());
      return os_.descriptors->Write(out_.fd.get(), pieces);
    });
  }

  Result<size_t> Lend(std::span<const Bytes> pieces, Deadline deadline) override {
    if (!options_.may_lend || pieces.back().size() < kLendBytesMin) return Write(pieces, deadline);
    const auto copied = pieces.first(pieces.size() - 1);
    if (!std::ranges::all_of(copied, &Bytes::empty)) return Write(copied, deadline);
    has_lent_ = true;
    return Transfer(out_, deadline, [&] {
      GrowPipeFor(pieces.back());
      return os_.descriptors->Lend(out_.fd.get(), pieces.back());
    });
  }

  // No event tells that a pipe has become empty, so this looks again at growing intervals.
  Status Reclaim(Deadline deadline) override {
    if (!has_lent_) return {};
    const Lock lock(out_.mutex);
    const auto is_empty = [&] { return os_.descriptors->UnreadBytes(out_.fd.get()) == size_t{0}; };
    if (closed_) return ChannelClosed();
    Duration interval = microseconds(20);
    for (bool empty = is_empty() || out_.poller.Poll(deadline, is_empty); !empty;
         empty = is_empty()) {
      if (os_.clock->HasPassed(deadline)) return Fail(Code::kDeadlineExceeded, "timed out");
      // A writing end is never readable, but it does report that the reader has gone.
      std::array wake_on = {os::PollEntry{out_.fd.get()}, os::PollEntry{alarm_.get()}};
      if (AwaitReady(os_, wake_on, std::min(deadline, os_.clock->After(interval)))) {
        if (closed_) return ChannelClosed();
        break;
      }
      interval = std::min<Duration>(interval * 5 / 4, milliseconds(20));
    }
    has_lent_ = false;
    return {};
  }

  void Close() override {
    if (!closed_.exchange(true)) RaiseAlarm(os_, alarm_);
    for (Direction* direction : {&out_, &in_}) {
      const Lock lock(direction->mutex);
      direction->fd = {};
    }
    // Once the child is gone, it cannot read pages that were lent to it.
    const Lock lock(child_mutex_);
    if (options_.child) options_.child->Wait(os_.clock->After(kExitTime));
    options_.child.reset();
  }

  bool lends() const override { return options_.may_lend; }
  std::string peer() const override { return options_.peer; }

 private:
  struct Direction {
    UniqueFd fd;
    Mutex mutex;  // held while `fd` is in use, so that Close can wait its turn
    Poller poller;
  };

  template <class Call>
  Result<size_t> Transfer(Direction& direction, Deadline deadline, Call call) {
    const Lock lock(direction.mutex);
    std::array wake_on = {os::PollEntry{direction.fd.get(), &direction == &out_},
                          os::PollEntry{alarm_.get()}};
    return Block(os_, direction.poller, closed_, wake_on, deadline, call);
  }

  // Large pipes count against a quota of the user, so only a channel that needs one asks.
  void GrowPipeFor(Bytes piece) {
    if (piece.size() >= kLendBytesMin && !std::exchange(asked_to_grow_, true)) {
      (void)os_.descriptors->SetPipeBytes(out_.fd.get(), kLargePipeBytes);
    }
  }

  // Tells a crash from an orderly close.
  Status CheckChildLeftCleanly(Deadline deadline) {
    const Lock lock(child_mutex_);
    if (!options_.child) return {};
    const auto exit = options_.child->Wait(std::min(deadline, os_.clock->After(kExitTime)));
    if (!exit || (exit->signal == 0 && exit->code == 0)) return {};
    if (exit->signal != 0)
      return Fail(Code::kAborted, "the child was killed by signal {}", exit->signal);
    return Fail(Code::kAborted, "the child exited with status {}", exit->code);
  }

  const Os& os_;
  const UniqueFd alarm_;
  PipeOptions options_;
  Mutex child_mutex_{os_};
  std::atomic<bool> closed_ = false;
  Direction in_;
  Direction out_;
  bool asked_to_grow_ = false;
  bool has_lent_ = false;
};

Failure ExplainSpawn(const Os& os, const std::string& program, std::errc error) {
  // The system gives one error for a missing program and for a missing interpreter.
  const auto file = os.files->Stat(os::kCurrentDirectory, program);
  if (error == std::errc::no_such_file_or_directory && program.find('/') != std::string::npos &&
      file && file->kind == os::FileKind::kRegular) {
    return Fail(Code::kNotFound,
                "the program exists, but the interpreter or loader that it names does not");
  }
  if (error == std::errc::permission_denied) {
    return Explain(ToError(error), "the program is not executable");
  }
  if (error == std::errc::resource_unavailable_try_again) {
    return Explain(ToError(error), "no new process can be made");
  }
  return Failure(ToError(error));
}

}  // namespace

Result<ChannelPtr> MakePipeChannel(const Os& os, UniqueFd reading, UniqueFd writing,
                                   PipeOptions options) {
  for (const UniqueFd* end : {&reading, &writing}) {
    FERRY_TRY(While("setting up a pipe", os.descriptors->SetNonBlocking(end->get())));
  }
  options.may_lend &=
      FERRY_TRY(While("setting up a pipe", os.descriptors->Stat(writing.get()))).kind ==
      os::FileKind::kPipe;
  UniqueFd alarm = FERRY_TRY(Own(os, "making an eventfd", os.descriptors->MakeAlarm()));
  return std::make_unique<PipeChannel>(os, std::move(reading), std::move(writing), std::move(alarm),
                                       std::move(options));
}

Result<ChannelPtr> SpawnChild(const Os& os, const Endpoint& endpoint) {
  if (endpoint.command.empty()) return Fail(Code::kInvalidArgument, "the command is missing");
  auto [child_reads, we_write] = FERRY_TRY(Own(os, "making a pipe", os.descriptors->MakePipe()));
  auto [we_read, child_writes] = FERRY_TRY(Own(os, "making a pipe", os.descriptors->MakePipe()));
  os::SpawnOptions spawn{endpoint.command, {{child_reads.get(), 0}, {child_writes.get(), 1}}};
  if (endpoint.scheme == Endpoint::Scheme::kPipe) {
    for (auto& [ours, theirs] : spawn.descriptors) {
      theirs = ours;
      spawn.command.push_back(std::to_string(ours));
    }
  }
  auto child = os.processes->Spawn(spawn);
  if (!child) return ExplainSpawn(os, endpoint.command.front(), child.error());
  return MakePipeChannel(os, std::move(we_read), std::move(we_write),
                         {endpoint.ToString(), /*may_lend=*/true, std::move(*child)});
}

}  // namespace ferry
