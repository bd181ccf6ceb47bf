#include "base/text.h"

#include "ferry/testing.h"

namespace ferry {
namespace {

TEST(Text, PeersTextCannotSteerATerminal) {
  EXPECT_EQ(Quote("a\x1b[2J\r\n\"é"), R"("a\x1b[2J\r\n\"é")");
  EXPECT_EQ(Printable("say \"hi\\\"\x1b\nnext\n"), "say \"hi\\\"\\x1b\n  next");
  EXPECT_EQ(Quote("abcdef", 3), "\"abc\"...");
}

TEST(Text, BrokenUtf8IsEscapedByteByByte) {
  EXPECT_EQ(Quote("\xff"), R"("\xff")");
  EXPECT_EQ(Quote("ab\xe2\x82"), R"("ab\xe2\x82")");
  EXPECT_EQ(Quote("a\xf0\"bcdef"), R"("a\xf0\"bcdef")");
  EXPECT_EQ(Quote("€", 2), R"("\xe2\x82"...)");
}

TEST(Text, HexRoundTrips) {
  EXPECT_EQ(ToHex(AsBytes("\x01\xfe")), "01fe");
  EXPECT_EQ(FromHex("01FE"), "\x01\xfe");
  for (const char* bad : {"0", "0g", "-1", " 1"}) EXPECT_EQ(FromHex(bad), std::nullopt) << bad;
}

}  // namespace
}  // namespace ferry
