#include "bench/transport.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "ferry/pattern.h"

namespace ferry::bench {
namespace {

constexpr double kRoundSeconds = 0.06;

// Every round has a pattern of its own, so nothing left from an earlier one can pass.
uint64_t NextSeed() {
  static uint64_t seed = 0;
  return ++seed;
}

Result<double> TimeCopies(Transport& transport, Direction direction, MutableBytes host,
                          int64_t count) {
  const uint64_t seed = NextSeed();
  FillPattern(host, seed);
  const auto download_afresh = [&](const auto& download) {
    std::ranges::fill(host, std::byte{0});
    return download();
  };
  const auto time = [&] {
    return TimeEach(count, [&]() -> Status {
      for (int64_t i = 0; i < count; ++i) {
        FERRY_TRY(direction == Direction::kUpload ? transport.Upload(host)
                                                  : transport.Download(host));
      }
      return {};
    });
  };

  FERRY_TRY(transport.Wake());
  double seconds = 0;
  if (direction == Direction::kUpload) {
    seconds = FERRY_TRY(time());
    FERRY_TRY(download_afresh([&] { return transport.Download(host); }));
  } else {
    FERRY_TRY(transport.Upload(host));
    seconds = FERRY_TRY(download_afresh(time));
  }
  FERRY_TRY(transport.Rest());
  if (const auto wrong = FindPatternMismatch(host, seed))
    return Fail(Code::kDataLoss, "byte {} came back wrong", *wrong);
  return seconds;
}

// How many operations fill a round. Finding out also warms everything up.
Result<int64_t> Calibrate(const Timer& timer) {
  for (int64_t count = 1;; count *= 8) {
    const double seconds = FERRY_TRY(timer(count));
    if (seconds * static_cast<double>(count) > kRoundSeconds / 8) {
      return std::max<int64_t>(1, static_cast<int64_t>(kRoundSeconds / seconds));
    }
  }
}

}  // namespace

Result<double> TimeEach(int64_t count, const std::function<Status()>& all_steps) {
  const auto start = std::chrono::steady_clock::now();
  FERRY_TRY(all_steps());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(count);
}

Timer CallTimer(std::shared_ptr<Transport> transport) {
  return [transport = std::move(transport)](int64_t count) -> Result<double> {
    FERRY_TRY(transport->Wake());
    FERRY_TRY(transport->Echo(0));
    const double seconds = FERRY_TRY(TimeEach(count, [&]() -> Status {
      for (int64_t i = 1; i <= count; ++i) {
        if (FERRY_TRY(transport->Echo(i)) != i)
          return Fail(Code::kDataLoss, "call {} came back wrong", i);
      }
      return {};
    }));
    FERRY_TRY(transport->Rest());
    return seconds;
  };
}

Result<Timer> CopyTimer(std::shared_ptr<Transport> transport, Direction direction,
                        MutableBytes host) {
  FERRY_TRY(transport->Wake());
  FERRY_TRY(transport->Reserve(host.size()));
  FERRY_TRY(transport->Upload(host));  // so that no round pays for fresh pages
  FERRY_TRY(transport->Rest());
  return [transport = std::move(transport), direction, host](int64_t count) {
    return TimeCopies(*transport, direction, host, count);
  };
}

Result<std::vector<double>> MeasureInTurn(const std::vector<Timer>& timers, int rounds) {
  std::vector<int64_t> counts(timers.size());
  for (size_t i = 0; i < timers.size(); ++i) counts[i] = FERRY_TRY(Calibrate(timers[i]));
  std::vector<std::vector<double>> samples(timers.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < timers.size(); ++i)
      samples[i].push_back(FERRY_TRY(timers[i](counts[i])));
  }
  std::vector<double> medians;
  for (std::vector<double>& seconds : samples) {
    std::ranges::sort(seconds);
    medians.push_back(seconds[seconds.size() / 2]);
  }
  return medians;
}

}  // namespace ferry::bench
