#include "wire/handshake.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "base/text.h"

namespace ferry::wire {
namespace {

constexpr std::string_view kClientPrefix = "client:";
constexpr std::string_view kTimeoutOption = "-timeout=";
constexpr uint32_t kTrackerMessageBytesMax = 1 << 20;

std::string_view GuessPeer(std::string_view start) {
  for (const std::string_view http :
       {"HTTP", "GET ", "POST", "HEAD", "PUT ", "PRI ", "<!DO", "<htm"}) {
    if (start == http) return "the peer speaks HTTP";
  }
  if (start == "SSH-") return "the peer speaks SSH";
  if (start.starts_with("\x16\x03") || start.starts_with("\x15\x03")) return "the peer speaks TLS";
  return "the peer does not speak this protocol";
}

std::string WithLength(std::string_view text) {
  ByteWriter out;
  out.Write(static_cast<int32_t>(text.size()));
  out.Copy(AsBytes(text));
  return out.Flatten();
}

Result<Parsed<std::string_view>> ParseWithLength(Bytes start, std::string_view what,
                                                 uint32_t bytes_max) {
  ByteReader in(start);
  const auto length = in.Read<int32_t>();
  if (length < 0 || std::cmp_greater(length, bytes_max)) {
    return Fail(Code::kInvalidArgument, "the {} length is {}; it must be from 0 to {}", what,
                length, bytes_max);
  }
  const std::string_view text = AsText(in.Take(static_cast<uint64_t>(length)));
  return Parsed<std::string_view>{in.overran() ? std::nullopt : std::optional(text),
                                  sizeof(length) + static_cast<size_t>(length)};
}

}  // namespace

std::string EncodeGreeting(const Greeting& greeting) {
  const std::string magic(AsText(std::as_bytes(std::span(&greeting.magic, 1))));
  return greeting.magic == Magic::kRpc ? magic + WithLength(greeting.text) : magic;
}

Result<Parsed<Greeting>> ParseGreeting(Bytes start, const Limits& limits) {
  if (start.size() < sizeof(Magic)) return Parsed<Greeting>{std::nullopt, sizeof(Magic)};
  const auto magic = ByteReader(start).Read<Magic>();
  switch (magic) {
    case Magic::kKeyInUse:
    case Magic::kKeyRefused:
    case Magic::kTracker:
      return Parsed<Greeting>{Greeting{magic, {}}, sizeof(Magic)};
    case Magic::kRpc: {
      const auto [text, bytes] =
          FERRY_TRY(ParseWithLength(start.subspan(sizeof(Magic)), "key", limits.key_bytes_max));
      return Parsed<Greeting>{text ? std::optional(Greeting{magic, *text}) : std::nullopt,
                              sizeof(Magic) + bytes};
    }
  }
  const std::string_view first = AsText(start.first(sizeof(Magic)));
  return Fail(Code::kDataLoss, "{}: it began with {}", GuessPeer(first), Quote(first));
}

std::string FormatClientRequest(const ClientRequest& request) {
  std::string text = fmt::format("{}{}", kClientPrefix, request.key);
  if (!request.timeout) return text;
  // Whole seconds have no point, since a fraction aborts TVM's C++ server.
  return fmt::format("{} {}{}", text, kTimeoutOption,
                     std::chrono::duration<double>(*request.timeout).count());
}

Result<ClientRequest> ParseClientRequest(std::string_view text) {
  auto [word, rest] = SplitAt(Trim(text), ' ');
  if (!word.starts_with(kClientPrefix)) {
    return Fail(Code::kInvalidArgument, "the key text does not start with {}",
                Quote(kClientPrefix));
  }
  ClientRequest request{std::string(word.substr(kClientPrefix.size())), std::nullopt};
  while (rest) {
    const auto [option, after] = SplitAt(*rest, ' ');
    rest = after;
    if (!option.starts_with(kTimeoutOption)) continue;
    const double seconds = ParseNumber<double>(option.substr(kTimeoutOption.size())).value_or(-1);
    if (!(seconds >= 0))
      return Fail(Code::kInvalidArgument, "{} is not a number of seconds", Quote(option));
    // Zero is how TVM's clients say "no limit"; so is anything beyond a Duration.
    if (seconds > 0 && seconds < 1e9) {
      request.timeout =
          std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
    }
  }
  return request;
}

bool KeysMatch(std::string_view offered, std::string_view expected) {
  volatile size_t difference = offered.size() ^ expected.size();
  for (size_t i = 0; i < offered.size(); ++i) {
    const char wanted = expected.empty() ? '\0' : expected[i % expected.size()];
    difference = difference | static_cast<uint8_t>(offered[i] ^ wanted);
  }
  return difference == 0;
}

std::string EncodeTrackerMessage(std::string_view json) { return WithLength(json); }

Result<Parsed<std::string_view>> ParseTrackerMessage(Bytes start) {
  return ParseWithLength(start, "tracker message", kTrackerMessageBytesMax);
}

}  // namespace ferry::wire
