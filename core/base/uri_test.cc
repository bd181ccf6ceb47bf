#include "ferry/uri.h"

#include "ferry/testing.h"

namespace ferry {
namespace {

TEST(Endpoint, RoundTrips) {
  for (const char* uri : {"tcp://host:1?key=a:b", "tcp://[::1]:9090",
                          "unix:///tmp/a%20b?key=%23%26%25", "unix://relative", "shm://name",
                          "exec:ssh host ferry-worker", R"(pipe:"/my dir/worker" "" "a\"b")"}) {
    EXPECT_EQ(Must(Endpoint::Parse(uri)).ToUri(), uri);
  }
}

TEST(Endpoint, ForgivesWhatIsUnambiguous) {
  for (const char* typed : {"TCP://host:9090", "host:9090", " tcp://host:9090/\r\n", "tcp://host",
                            "tcp://host:9090?key="}) {
    EXPECT_EQ(Must(Endpoint::Parse(typed)).ToUri(), "tcp://host:9090") << typed;
  }
}

TEST(Endpoint, SplitsCommandsWithoutAShell) {
  EXPECT_EQ(Must(Endpoint::Parse(R"(exec:a  'b c' d\ e $HOME; *)")).command,
            (std::vector<std::string>{"a", "b c", "d e", "$HOME;", "*"}));
}

TEST(Endpoint, NamesTheCause) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"http://host:80", "expected tcp://"},
      {"host", "expected tcp://"},
      {"tcp://host:65536", "port"},
      {"tcp://::1:80", "brackets"},
      {"tcp://:80", "missing"},
      {"tcp://h:1?keys=a", "only option"},
      {"tcp://h:1?key=a%20b", "spaces"},
      {"unix://a%", "%25"},
      {"unix://a%00b", "%25"},
      {"exec:", "missing"},
      {"exec:a 'b", "unclosed"},
      {"tcp://h:1#gpu", "#cpu:0"}};
  for (const auto& [uri, cause] : cases)
    ExpectError(Target::Parse(uri), Code::kInvalidArgument, cause);
}

TEST(Endpoint, KeepsTheKeyOutOfMessages) {
  EXPECT_EQ(Must(Endpoint::Parse("tcp://h:1?key=secret")).ToString(), "tcp://h:1");
  EXPECT_EQ(Endpoint::Parse("tcp://h:x?key=secret").error().message.find("secret"),
            std::string::npos);
}

TEST(Target, TellsDevicesFromEndpoints) {
  EXPECT_FALSE(Must(Target::Parse("cpu:0")).endpoint.has_value());
  EXPECT_FALSE(Must(Target::Parse("exec:a #b")).device.has_value());
  const Target remote = Must(Target::Parse("tcp://h:1?key=k#cuda:1"));
  EXPECT_EQ(remote.endpoint.value_or(Endpoint()).key, "k");
  EXPECT_EQ(remote.ToString(), "tcp://h:1#cuda:1");
}

}  // namespace
}  // namespace ferry
