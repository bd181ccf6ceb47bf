#include "bench/rows.h"

#include <atomic>
#include <thread>

#include "base/text.h"
#include "bench/ferry_transport.h"
#include "bench/floors.h"
#include "ferry/pattern.h"
#include "ferry/process_stats.h"

namespace ferry::bench {
namespace {

using Scheme = Endpoint::Scheme;

constexpr std::array<size_t, 3> kCopySizes = {1 << 20, 16 << 20, 256 << 20};
constexpr uint64_t kHugeCopyBytes = uint64_t{4} << 30;

// One way of reaching one device, and what to hold it against.
struct Path {
  std::string name;  // "tcp/cpu"
  std::function<Result<std::shared_ptr<FerryTransport>>()> open;
  std::function<Result<std::shared_ptr<Transport>>()> open_floor = nullptr;
  std::string tvm_channel = {};
};

std::string SchemeName(Scheme scheme) {
  return std::string(SplitAt(Endpoint{.scheme = scheme}.ToString(), ':').before);
}

// Times Ferry and, if the path has one, its floor.
template <class MakeTimer>
Result<Figures> BesideFloor(const Path& path, int rounds, MakeTimer make_timer) {
  // The floor's process is forked first, so that it holds no descriptor of Ferry's.
  const std::shared_ptr<Transport> floor = path.open_floor ? FERRY_TRY(path.open_floor()) : nullptr;
  std::vector<Timer> timers = {FERRY_TRY(make_timer(FERRY_TRY(path.open())))};
  if (floor) timers.push_back(FERRY_TRY(make_timer(floor)));
  const std::vector<double> seconds = FERRY_TRY(MeasureInTurn(timers, rounds));
  return Figures{seconds[0], floor ? std::optional(seconds[1]) : std::nullopt};
}

Result<Figures> MeasureCalls(const Path& path, TvmPeer* tvm, int rounds) {
  Figures figures = FERRY_TRY(BesideFloor(path, rounds, [](auto transport) -> Result<Timer> {
    return CallTimer(std::move(transport));
  }));
  if (tvm != nullptr && !path.tvm_channel.empty())
    figures.tvm = FERRY_TRY(tvm->Call(path.tvm_channel));
  return figures;
}

Result<Figures> MeasurePipelined(const Path& path, TvmPeer* tvm, int rounds) {
  const auto ferry = FERRY_TRY(path.open());
  const Timer pipelined = [&](int64_t count) { return ferry->TimePipelinedCalls(count); };
  const std::vector<double> seconds =
      FERRY_TRY(MeasureInTurn({pipelined, CallTimer(ferry)}, rounds));
  Figures figures{.ferry = seconds[0], .blocking = seconds[1]};
  if (tvm != nullptr && !path.tvm_channel.empty())
    figures.tvm = FERRY_TRY(tvm->Call(path.tvm_channel));
  return figures;
}

Result<Figures> MeasureCopies(const Path& path, Direction direction, size_t bytes, TvmPeer* tvm,
                              int rounds) {
  // Taken after the floor's fork, or else each page would be copied when it is first written.
  std::vector<std::byte> host;
  Figures figures = FERRY_TRY(BesideFloor(path, rounds, [&](auto transport) {
    host.resize(bytes);
    return CopyTimer(std::move(transport), direction, host);
  }));
  if (tvm != nullptr && !path.tvm_channel.empty())
    figures.tvm = FERRY_TRY(tvm->Copy(path.tvm_channel, direction, bytes));
  return figures;
}

// Calls while every core has other work, beside a plain blocking socket.
Result<Figures> MeasureBusy(Path path, int rounds) {
  path.open_floor = MakeSleepingFloor;
  std::vector<std::jthread> hogs(std::thread::hardware_concurrency());
  for (std::jthread& hog : hogs) {
    hog = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  // A round is only a few time slices long, so it takes more of them.
  return MeasureCalls(path, nullptr, 3 * rounds);
}

Result<Figures> MeasureMemory(const Path& path) {
  constexpr uint64_t kNeededBytes = (2 * kHugeCopyBytes) + (1 << 30);
  if (std::cmp_less(AvailableMemoryBytes(), kNeededBytes) || kNeededBytes > SIZE_MAX) {
    return Fail(Code::kUnimplemented, "needs {} of free memory", FormatBytes(kNeededBytes));
  }
  const auto ferry = FERRY_TRY(path.open());
  std::vector<std::byte> host(static_cast<size_t>(kHugeCopyBytes));
  FillPattern(host, 1);
  const std::array<ProcessStats, 2> sides = {ProcessStats(),
                                             ProcessStats{std::to_string(ferry->server_id())}};
  std::array<int64_t, 2> extra = {0, -static_cast<int64_t>(kHugeCopyBytes)};
  for (size_t side = 0; side < sides.size(); ++side) {
    sides[side].ResetPeak();
    extra[side] -= sides[side].ResidentBytes();
  }
  FERRY_TRY(ferry->Reserve(host.size()));
  const double seconds = FERRY_TRY(TimeEach(1, [&] { return ferry->Upload(host); }));
  std::ranges::fill(host, std::byte{0});
  FERRY_TRY(ferry->Download(host));
  for (size_t side = 0; side < sides.size(); ++side)
    extra[side] = std::max<int64_t>(0, extra[side] + sides[side].PeakResidentBytes());
  if (const auto wrong = FindPatternMismatch(host, 1))
    return Fail(Code::kDataLoss, "byte {} came back wrong", *wrong);
  return Figures{.ferry = seconds, .extra_bytes = extra};
}

void AddCallRows(const std::vector<Path>& paths, std::vector<Row>& rows) {
  for (const Path& path : paths)
    rows.push_back({"call/" + path.name, 0, std::bind_front(MeasureCalls, path)});
  for (const Path& path : paths)
    rows.push_back({"pipelined/" + path.name, 0, std::bind_front(MeasurePipelined, path)});
}

void AddCopyRows(const std::vector<Path>& paths, std::vector<Row>& rows) {
  for (const Path& path : paths) {
    for (const Direction direction : {Direction::kUpload, Direction::kDownload}) {
      for (const size_t bytes : kCopySizes) {
        rows.push_back(
            {fmt::format("{}/{}/{}", direction == Direction::kUpload ? "upload" : "download",
                         path.name, bytes),
             bytes, std::bind_front(MeasureCopies, path, direction, bytes)});
      }
    }
  }
}

}  // namespace

std::vector<Row> BuiltInRows() {
  std::vector<Path> paths;
  // TVM has only TCP and pipes, so each channel is held against the nearer of those.
  for (const Scheme scheme : {Scheme::kTcp, Scheme::kUnix, Scheme::kPipe, Scheme::kShm}) {
    paths.push_back({SchemeName(scheme) + "/cpu",
                     [scheme] { return FerryTransport::StartServer(scheme); },
                     [scheme] { return MakePollingFloor(scheme); },
                     scheme == Scheme::kTcp || scheme == Scheme::kUnix ? "tcp" : "pipe"});
  }
  std::vector<Row> rows;
  AddCallRows(paths, rows);
  for (const Path& path : paths) {
    rows.push_back({"busy/" + path.name, 0,
                    [path](TvmPeer* /*tvm*/, int rounds) { return MeasureBusy(path, rounds); }});
  }
  AddCopyRows(paths, rows);
  for (const Path& path : paths) {
    rows.push_back({fmt::format("memory/{}/{}", path.name, kHugeCopyBytes), kHugeCopyBytes,
                    [path](TvmPeer* /*tvm*/, int /*rounds*/) { return MeasureMemory(path); }});
  }
  return rows;
}

std::vector<Row> RowsOf(const Target& target) {
  const std::string device = target.device.value_or(DeviceId()).ToString();
  const std::string channel = target.endpoint ? SchemeName(target.endpoint->scheme) : "local";
  Path path{fmt::format("{}/{}", channel, SplitAt(device, ':').before),
            [target] { return FerryTransport::Open(target); }};
  std::vector<Row> rows;
  if (target.endpoint) {
    // A floor measured here says nothing of a server that may be on another machine.
    const auto& [scheme, address, port, command, key] = *target.endpoint;
    const bool on_loopback =
        address == "localhost" || address == "::1" || address.starts_with("127.");
    if (scheme == Scheme::kTcp ? on_loopback : scheme != Scheme::kExec) {
      path.open_floor = [scheme = scheme] { return MakePollingFloor(scheme); };
    }
    AddCallRows({path}, rows);
  } else {
    path.open_floor = MakeLocalFloor;
  }
  AddCopyRows({path}, rows);
  return rows;
}

}  // namespace ferry::bench
