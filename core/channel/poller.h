#pragma once

#include <algorithm>

#include "ferry/os.h"

namespace ferry {

// Decides how long one direction of a channel polls before it sleeps.
//
// Waking a sleeper costs more than a small call does, so polling pays while the peer runs on
// another core. When cores are short it only keeps the peer from running. So after each poll that
// ends in vain, twice as many waits go straight to sleep; each poll that pays wins some back.
class Poller {
 public:
  explicit Poller(const Os& os) : os_(os) {}

  // Calls `ready` until it returns true, and says whether it did.
  template <class Ready>
  bool Poll(Deadline deadline, Ready ready) {
    if (deadline == kNoWait) return false;
    if (skips_left_ > 0) {
      --skips_left_;
      return false;
    }
    Deadline until = kNever;
    for (uint32_t turn = 1;; ++turn) {
      os_.threads->Pause();
      if (ready()) break;
      if (turn % kTurnsPerClockReading != 0) continue;
      const Instant now = os_.clock->Now();
      if (now >= deadline) return false;
      if (until == kNever) until = now + kPollTime;
      if (now >= until) {
        skips_left_ = penalty_;
        penalty_ = std::min((2 * penalty_) + 1, kSkipsMax);
        return false;
      }
    }
    penalty_ -= (penalty_ + 7) / 8;
    return true;
  }

 private:
  static constexpr Duration kPollTime = std::chrono::microseconds(60);
  static constexpr uint32_t kTurnsPerClockReading = 16;
  static constexpr uint32_t kSkipsMax = 255;

  const Os& os_;
  uint32_t skips_left_ = 0;
  uint32_t penalty_ = 0;
};

}  // namespace ferry
