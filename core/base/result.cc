#include "ferry/result.h"

#include <array>

namespace ferry {

std::string_view CodeName(Code code) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"Cancelled", "Unknown", "InvalidArgument", "DeadlineExceeded", "NotFound", "AlreadyExists",
       "PermissionDenied", "ResourceExhausted", "FailedPrecondition", "Aborted", "OutOfRange",
       "Unimplemented", "Internal", "Unavailable", "DataLoss", "Unauthenticated"});
  const size_t index = static_cast<size_t>(code) - 1;
  return index < kNames.size() ? kNames[index] : "Unknown";
}

std::string Error::ToString() const { return fmt::format("{}: {}", CodeName(code), message); }

Failure internal::Fail(Code code, const Error* cause, fmt::string_view format,
                       fmt::format_args args) {
  std::string message = fmt::vformat(format, args);
  if (cause != nullptr) message.append(": ").append(cause->message);
  return Failure(Error{code, std::move(message)});
}

}  // namespace ferry
