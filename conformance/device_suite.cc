#include <atomic>
#include <thread>

#include "conformance/suite.h"
#include "ferry/process_stats.h"

namespace ferry::conformance {
namespace {

using Data = std::vector<std::byte>;

class DeviceContract : public Contract<DeviceSubject> {
 public:
  using Contract::Contract;

 protected:
  const Device& device() {
    if (!device_) device_ = Must(subject().open());
    return *device_;
  }

  // On failure the operation is cancelled, since the test's memory is about to go.
  static void Finish(const Event& event, Here where = Here::current()) {
    const Status status = event.Wait(kPatience);
    event.Cancel();
    Must(status, where);
  }

  Buffer Holding(Bytes data) {
    Buffer buffer = device().Allocate(data.size());
    Finish(device().Upload(data, buffer));
    return buffer;
  }

  Data Contents(const BufferRange& range, WaitList after = {}) {
    Data data(range.bytes);
    Finish(device().Download(range, data, after));
    return data;
  }

  static Event Failed(Code code) {
    Promise promise(os());
    promise.Complete(Fail(code, "planted"));
    return promise.event();
  }

  const Data first_ = MakePattern(1000, 1);
  const Data second_ = MakePattern(1000, 2);

 private:
  std::optional<Device> device_;
};

Cases<DeviceContract> cases;

FERRY_CASE(DeviceContract, RoundTripsEverySize) {
  for (const size_t size : {0, 1, 63, 4097, 16383, 16384, 65537, 1 << 20, (17 << 20) + 1}) {
    const Data data = MakePattern(Capped(size), size % 1000);
    const Buffer buffer = Holding(data);
    EXPECT_EQ(buffer.size(), data.size());
    ExpectSameBytes(Contents(buffer), data);
  }
}

FERRY_CASE(DeviceContract, RangeTouchesOnlyItself) {
  const Buffer buffer = Holding(first_);
  const Bytes patch = Bytes(second_).first(100);
  Finish(device().Upload(patch, buffer.Slice(64, 100)));
  Data expected = first_;
  std::ranges::copy(patch, expected.begin() + 64);
  ExpectSameBytes(Contents(buffer), expected);
  ExpectSameBytes(Contents(buffer.Slice(63, 3)), Bytes(expected).subspan(63, 3));
}

FERRY_CASE(DeviceContract, CopiesBetweenAndWithinBuffers) {
  const Buffer source = Holding(first_);
  const Buffer target = Holding(second_);
  const Event between = device().Copy(source.Slice(10, 300), target.Slice(20, 300));
  const Event within = device().Copy(target.Slice(20, 300), target.Slice(600, 300), {between});
  Data expected = second_;
  for (const int offset : {20, 600})
    std::copy_n(first_.begin() + 10, 300, expected.begin() + offset);
  ExpectSameBytes(Contents(target, {within}), expected);
  ExpectSameBytes(Contents(source), first_);
}

FERRY_CASE(DeviceContract, ReadAfterWriteSeesTheNewData) {
  const Buffer buffer = device().Allocate(first_.size());
  const Event first = device().Upload(first_, buffer);
  ExpectSameBytes(Contents(buffer, {device().Upload(second_, buffer, {first})}), second_);
}

FERRY_CASE(DeviceContract, SourceMayChangeOnceUploaded) {
  Data data = MakePattern(Capped(300'000), 1);
  const Buffer buffer = Holding(data);
  FillPattern(data, 2);
  ExpectSameBytes(Contents(buffer), MakePattern(data.size(), 1));
}

FERRY_CASE(DeviceContract, OperationWaitsForItsWaitList) {
  const Buffer buffer = Holding(first_);
  Promise gate(os());
  const Event upload = device().Upload(second_, buffer, {gate.event()});
  ExpectSameBytes(Contents(buffer), first_);
  EXPECT_FALSE(upload.IsReady());
  gate.Complete();
  ExpectSameBytes(Contents(buffer, {upload}), second_);
}

FERRY_CASE(DeviceContract, OperationWaitsForItsBuffersCreation) {
  Promise gate(os());
  const Buffer buffer = device().Allocate(first_.size(), {gate.event()});
  const Event upload = device().Upload(first_, buffer);
  ExpectError(upload.Wait(kMoment), Code::kDeadlineExceeded);
  EXPECT_FALSE(buffer.created().IsReady());
  gate.Complete();
  ExpectSameBytes(Contents(buffer, {upload}), first_);
}

FERRY_CASE(DeviceContract, WaitsForAnotherDevice) {
  const Buffer buffer = Holding(first_);
  const Device cpu = CpuDevice(os());
  const Buffer local = cpu.Allocate(first_.size());
  Data relay(first_.size());
  Finish(cpu.Upload(relay, local, {device().Download(buffer, relay)}));
  ExpectSameBytes({local.host(), first_.size()}, first_);
}

FERRY_CASE(DeviceContract, TimedWaitNamesWhatBlocksIt) {
  const Buffer buffer = Holding(first_);
  Promise gate(os());
  const Event upload = device().Upload(second_, buffer, {gate.event()});
  ExpectError(upload.Wait(kMoment), Code::kDeadlineExceeded, "held up by a promise");
  ExpectError(upload.Wait(Duration::zero()), Code::kDeadlineExceeded, "an upload");
  gate.Complete();
  Finish(upload);
}

FERRY_CASE(DeviceContract, FirstFailedDependencyFailsIt) {
  const Buffer buffer = Holding(first_);
  Promise later(os());
  const Event upload =
      device().Upload(second_, buffer, {Event(), later.event(), Failed(Code::kAborted)});
  const Event dependent = device().Upload(second_, buffer, {upload});
  later.Complete(Fail(Code::kNotFound, "planted"));
  ExpectError(dependent.Wait(kPatience), Code::kNotFound, "planted");
  ExpectSameBytes(Contents(buffer), first_);
}

FERRY_CASE(DeviceContract, FreeRunsThoughADependencyFailed) {
  const Buffer buffer = Holding(first_);
  Finish(device().Free(buffer, {Failed(Code::kAborted)}));
  EXPECT_EQ(buffer.memory(), nullptr);
  ExpectError(device().Upload(first_, buffer).Wait(kPatience), Code::kFailedPrecondition, "freed");
  ExpectError(device().Free(buffer).Wait(kPatience), Code::kFailedPrecondition, "freed");
}

FERRY_CASE(DeviceContract, FreeWaitsForAPendingCopy) {
  const Buffer buffer = Holding(first_);
  Data data(first_.size());
  Promise gate(os());
  const Event download = device().Download(buffer, data, {gate.event()});
  const Event freed = device().Free(buffer);
  ExpectError(freed.Wait(kMoment), Code::kDeadlineExceeded);
  gate.Complete();
  Finish(freed);
  EXPECT_TRUE(download.IsReady());
  Finish(download);
  ExpectSameBytes(data, first_);
}

FERRY_CASE(DeviceContract, PendingCopyKeepsADroppedBuffer) {
  Data data(first_.size());
  Promise gate(os());
  const Event download = device().Download(Holding(first_), data, {gate.event()});
  const Buffer likely_reuse = Holding(second_);
  gate.Complete();
  Finish(download);
  ExpectSameBytes(data, first_);
}

FERRY_CASE(DeviceContract, RefusesBadRanges) {
  const Buffer buffer = Holding(first_);
  const auto upload = [&](size_t bytes, const BufferRange& to) {
    return device().Upload(Bytes(second_).first(bytes), to).Wait(kPatience);
  };
  ExpectError(upload(1000, buffer.Slice(1, 1000)), Code::kOutOfRange);
  ExpectError(upload(2, buffer.Slice(UINT64_MAX, 2)), Code::kOutOfRange);
  ExpectError(upload(999, buffer), Code::kInvalidArgument, "999");
  ExpectError(upload(0, Buffer()), Code::kInvalidArgument, "null");
  ExpectError(upload(8, CpuDevice(os()).Allocate(8)), Code::kInvalidArgument, "another device");
  ExpectError(device().Copy(buffer.Slice(0, 10), buffer.Slice(9, 10)).Wait(kPatience),
              Code::kInvalidArgument, "overlap");
  ExpectSameBytes(Contents(buffer), first_);
}

FERRY_CASE(DeviceContract, SurvivesRunningOutOfMemory) {
  NeedDestructive();
  const Buffer huge = device().Allocate(uint64_t{1} << 50);
  ExpectError(huge.created().Wait(kPatience), Code::kResourceExhausted);
  ExpectError(device().Upload(first_, huge.Slice(0, first_.size())).Wait(kPatience),
              Code::kResourceExhausted);
  Finish(device().Free(huge));
  ExpectSameBytes(Contents(Holding(first_)), first_);
}

FERRY_CASE(DeviceContract, CallbackRunsOnceThoughNobodyWaits) {
  const Buffer buffer = Holding(first_);
  const auto calls = std::make_shared<std::atomic<int>>(0);
  Promise gate(os());
  device().Upload(second_, buffer, {gate.event()}).OnReady([calls](const Status& status) {
    *calls += status ? 1 : 100;
  });
  EXPECT_EQ(*calls, 0);
  gate.Complete();
  EXPECT_TRUE(Eventually([&] { return *calls > 0; }));
  Must(device().Sync(kPatience));
  EXPECT_EQ(*calls, 1);
}

FERRY_CASE(DeviceContract, CallbackOfAReadyEventRunsAtOnce) {
  int calls = 0;
  Holding(first_).created().OnReady([&](const Status& /*status*/) { ++calls; });
  EXPECT_EQ(calls, 1);
}

FERRY_CASE(DeviceContract, CallbackMayDropItsEventAndIssueMore) {
  const Buffer buffer = Holding(first_);
  Data data(first_.size());
  Promise gate(os());
  const auto done = std::make_shared<Promise>(os());
  const auto held = std::make_shared<Event>(device().Upload(second_, buffer, {gate.event()}));
  held->OnReady([held, done, buffer, &data](const Status& /*status*/) {
    *held = {};
    buffer.device().Download(buffer, data).OnReady([done](const Status& status) {
      done->Complete(status);
    });
  });
  gate.Complete();
  Finish(done->event());
  ExpectSameBytes(data, second_);
}

FERRY_CASE(DeviceContract, ProgressesWhileOnlyPolled) {
  const Data data = MakePattern(Capped(8 << 20), 1);
  const Event upload = device().Upload(data, device().Allocate(data.size()));
  EXPECT_TRUE(Eventually([&] { return upload.IsReady(); }));
  Finish(upload);
}

FERRY_CASE(DeviceContract, TenThousandPendingEventsTakeNoThreads) {
  const Buffer buffer = Holding(first_);
  const int64_t threads_before = ProcessStats().Threads();
  Promise gate(os());
  Event last = gate.event();
  const size_t count = std::min<size_t>(10'000, Capped(SIZE_MAX) / 200);
  for (size_t i = 0; i < count; ++i)
    last = device().Copy(buffer.Slice(i % 2, 1), buffer.Slice(2 + (i % 2), 1), {last});
  EXPECT_LE(ProcessStats().Threads(), threads_before + 4);
  gate.Complete();
  ExpectSameBytes(Contents(buffer.Slice(2, 2), {last}), Bytes(first_).first(2));
}

FERRY_CASE(DeviceContract, CancelledOperationNeverRuns) {
  const Buffer buffer = Holding(first_);
  Promise gate(os());
  const Event upload = device().Upload(second_, buffer, {gate.event()});
  upload.Cancel();
  ExpectError(upload.Wait(Duration::zero()), Code::kCancelled);
  gate.Complete();
  Must(device().Sync(kPatience));
  ExpectSameBytes(Contents(buffer), first_);
}

FERRY_CASE(DeviceContract, SyncWaitsForEverythingIssued) {
  const Buffer buffer = Holding(first_);
  Promise gate(os());
  const Event upload = device().Upload(second_, buffer, {gate.event()});
  ExpectError(device().Sync(kMoment), Code::kDeadlineExceeded);
  gate.Complete();
  Must(device().Sync(kPatience));
  EXPECT_TRUE(upload.IsReady());
}

FERRY_CASE(DeviceContract, EightThreadsDownloadOneBuffer) {
  const Data data = MakePattern(Capped(200'000), 1);
  const Buffer buffer = Holding(data);
  InParallel(8, [&](int /*thread*/) {
    for (int round = 0; round < 3; ++round) ExpectSameBytes(Contents(buffer), data);
  });
}

FERRY_CASE(DeviceContract, AttributesHaveTheirTypes) {
  EXPECT_EQ(Must(device().Get(attribute::kExists, kPatience)), true);
  EXPECT_NE(Must(device().Get(attribute::kName, kPatience)), "");
  EXPECT_GT(Must(device().Get(attribute::kWarpSize, kPatience)).value_or(1), 0);
  EXPECT_GT(Must(device().Get(attribute::kTotalBytes, kPatience)).value_or(1), 0);
  EXPECT_GT(
      Must(device().Get(attribute::kBlockDimensions, kPatience)).value_or(Extent3{1, 1, 1})[0], 0);
}

}  // namespace

void Register(const DeviceSubject& subject) { cases.Register("device", subject); }

}  // namespace ferry::conformance
