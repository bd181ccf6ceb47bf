// GoogleTest checks for Results.
#pragma once

#include <chrono>
#include <source_location>
#include <string_view>

#include <gtest/gtest.h>

#include "ferry/bytes.h"
#include "ferry/result.h"

namespace ferry {

using Here = std::source_location;

// Long enough that only a hang exceeds it.
inline constexpr std::chrono::seconds kPatience(30);

// Each ends the test, from any depth of calls, by throwing what GoogleTest expects.
[[noreturn]] void AbortTest(std::string_view reason, Here where = Here::current());
[[noreturn]] void SkipTest(std::string_view reason);

// The value, or else the test fails and ends.
template <class T>
T Must(Result<T> result, Here where = Here::current()) {
  if (!result) AbortTest(result.error().ToString(), where);
  return internal::Take(result);
}

namespace internal {
void ExpectError(const Error* error, Code code, std::string_view text, Here where);
}

// Expects that code, and a message that holds `text`.
template <class T>
void ExpectError(const Result<T>& result, Code code, std::string_view text = {},
                 Here where = Here::current()) {
  internal::ExpectError(result ? nullptr : &result.error(), code, text, where);
}

// Names the first byte that differs, instead of printing them all.
void ExpectSameBytes(Bytes actual, Bytes expected, Here where = Here::current());

// Checks `condition` until it holds or patience runs out, and says which.
bool Eventually(const std::function<bool()>& condition);

// Runs `body(0)` to `body(count - 1)` on a thread each, and waits for all.
void InParallel(int count, const std::function<void(int)>& body);

}  // namespace ferry
