// Errors as values. Everything in Ferry that can fail returns a Result.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

// Declared ahead of its header so that the compiler flags a dropped result.
#ifndef TL_EXPECTED_HPP
namespace tl {
template <class T, class E>
class [[nodiscard]] expected;
}
#endif
#include <tl/expected.hpp>

namespace ferry {

// The canonical status codes. A session that has ended says why by its code:
//   kCancelled          this side closed it
//   kUnavailable        the peer closed it between frames, or cannot be reached
//   kDataLoss           the stream was cut inside a frame, or holds nonsense
//   kAborted            the peer crashed or reset the connection
//   kDeadlineExceeded   time ran out
//   kUnauthenticated    the server refused the key
enum class Code : uint8_t {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

// "InvalidArgument" and so on.
std::string_view CodeName(Code code);

struct Error {
  Code code = Code::kUnknown;
  std::string message;

  // "NotFound: no function named ..."
  std::string ToString() const;
};

template <class T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;

// Converts to a failed Result of any type.
using Failure = tl::unexpected<Error>;

namespace internal {
[[gnu::cold]] Failure Fail(Code code, const Error* cause, fmt::string_view format,
                           fmt::format_args args);

template <class T, class E>
T Take(tl::expected<T, E>& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}
}  // namespace internal

template <class... Args>
Failure Fail(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  return internal::Fail(code, nullptr, format, fmt::make_format_args(args...));
}

// Keeps the code of `cause`, and puts what was being done in front of its message.
template <class... Args>
Failure Explain(const Error& cause, fmt::format_string<const Args&...> format,
                const Args&... args) {
  return internal::Fail(cause.code, &cause, format, fmt::make_format_args(args...));
}

}  // namespace ferry

// Yields the value of a Result, or returns its error from the enclosing function.
#define FERRY_TRY(...) FERRY_INTERNAL_TRY(FERRY_INTERNAL_NAME(__COUNTER__), __VA_ARGS__)

#define FERRY_INTERNAL_NAME(number) FERRY_INTERNAL_PASTE(ferry_tried_, number)
#define FERRY_INTERNAL_PASTE(left, right) left##right
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here
#define FERRY_INTERNAL_TRY(name, ...)                          \
  __extension__({                                              \
    auto name = (__VA_ARGS__);                                 \
    if (!name) [[unlikely]]                                    \
      return ::tl::make_unexpected(::std::move(name.error())); \
    ::ferry::internal::Take(name);                             \
  })
// NOLINTEND(bugprone-macro-parentheses)
