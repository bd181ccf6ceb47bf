#include "ferry/testing.h"

#include <algorithm>
#include <future>
#include <thread>

namespace ferry {
namespace {

void AddFailure(std::string_view reason, Here where) {
  ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << reason;
}

// GoogleTest takes this exception to mean that the result has been reported.
[[noreturn]] void EndTest() {
  throw testing::AssertionException(
      testing::TestPartResult(testing::TestPartResult::kFatalFailure, "", 0, ""));
}

}  // namespace

void AbortTest(std::string_view reason, Here where) {
  AddFailure(reason, where);
  EndTest();
}

void SkipTest(std::string_view reason) {
  [&] { GTEST_SKIP() << reason; }();
  EndTest();
}

void internal::ExpectError(const Error* error, Code code, std::string_view text, Here where) {
  if (error != nullptr && error->code == code && error->message.find(text) != std::string::npos)
    return;
  AddFailure(
      fmt::format("expected {}{}{}, got {}", CodeName(code), text.empty() ? "" : " mentioning ",
                  text, error != nullptr ? error->ToString() : "success"),
      where);
}

void ExpectSameBytes(Bytes actual, Bytes expected, Here where) {
  if (AsText(actual) == AsText(expected)) return;
  if (actual.size() != expected.size()) {
    AddFailure(fmt::format("expected {} bytes, got {}", expected.size(), actual.size()), where);
    return;
  }
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  AddFailure(fmt::format("byte {} of {} is {:#04x}, not {:#04x}", got - actual.begin(),
                         actual.size(), static_cast<int>(*got), static_cast<int>(*wanted)),
             where);
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

void InParallel(int count, const std::function<void(int)>& body) {
  std::vector<std::future<void>> running;
  running.reserve(count);
  for (int i = 0; i < count; ++i)
    running.push_back(std::async(std::launch::async, std::cref(body), i));
  for (std::future<void>& thread : running) thread.get();
}

}  // namespace ferry
