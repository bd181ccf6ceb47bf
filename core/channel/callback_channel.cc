#include "channel/blocking.h"
#include "ferry/channel.h"

namespace ferry {
namespace {

class Callbacks final : public Channel {
 public:
  Callbacks(const Os& os, ChannelCallbacks callbacks) : os_(os), callbacks_(std::move(callbacks)) {}
  ~Callbacks() override { Close(); }

  Result<size_t> Read(MutableBytes into, Deadline deadline) override {
    return Call(callbacks_.receive, "receive", into, deadline);
  }

  Result<size_t> Write(std::span<const Bytes> pieces, Deadline deadline) override {
    const Bytes first = *std::ranges::find_if_not(pieces, &Bytes::empty);
    const size_t count = FERRY_TRY(Call(callbacks_.send, "send", first, deadline));
    if (count == 0) return Fail(Code::kUnavailable, "the send callback took nothing");
    return count;
  }

  void Close() override {
    if (!closed_.exchange(true) && callbacks_.close) callbacks_.close();
  }

  std::string peer() const override { return "the callbacks' peer"; }

 private:
  // A long wait is cut into short ones, so that Close is noticed without help from the transport.
  template <class Callback, class Span>
  Result<size_t> Call(const Callback& callback, std::string_view name, Span bytes,
                      Deadline deadline) {
    if (!callback) return Fail(Code::kInvalidArgument, "there is no {} callback", name);
    while (!closed_) {
      const Deadline turn_ends =
          std::min(deadline, os_.clock->After(std::chrono::milliseconds(100)));
      Result<size_t> count = callback(bytes, turn_ends);
      if (count && *count > bytes.size()) {
        return Fail(Code::kInternal, "the {} callback claims {} bytes of {}", name, *count,
                    bytes.size());
      }
      if (count && *count > 0) return count;
      const bool try_again =
          !count && count.error().code == Code::kDeadlineExceeded && turn_ends != deadline;
      if (!try_again && !closed_) return count;
    }
    return ChannelClosed();
  }

  const Os& os_;
  const ChannelCallbacks callbacks_;
  std::atomic<bool> closed_ = false;
};

}  // namespace

ChannelPtr CallbackChannel(const Os& os, ChannelCallbacks callbacks) {
  return std::make_unique<Callbacks>(os, std::move(callbacks));
}

}  // namespace ferry
