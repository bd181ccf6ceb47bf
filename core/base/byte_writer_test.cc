#include "base/byte_writer.h"

#include "ferry/pattern.h"
#include "ferry/testing.h"

namespace ferry {
namespace {

TEST(ByteWriter, KeepsOrderHoweverItIsConsumed) {
  const std::vector<std::byte> large = MakePattern(ByteWriter::kReferBytesMin, 1);
  for (const size_t step : {1, 999, 16'385, 1'000'000}) {
    ByteWriter out;
    std::string expected;
    for (int i = 0; i < 12; ++i) {
      const std::string small(i % 3, 'x');
      out.Copy(AsBytes(small));
      out.Refer(large, /*lendable=*/i == 5);
      expected += small + std::string(AsText(large));
    }
    std::string sent;
    while (!out.empty()) {
      const ByteWriter::Batch batch = out.Peek();
      size_t taken = 0;
      for (const Bytes piece : batch.pieces()) {
        const Bytes part = piece.first(std::min(piece.size(), step - taken));
        sent += AsText(part);
        taken += part.size();
      }
      out.Consume(taken);
    }
    ExpectSameBytes(AsBytes(sent), AsBytes(expected));
  }
}

TEST(ByteWriter, LendsOnlyWhatWasOffered) {
  const std::vector<std::byte> large(ByteWriter::kReferBytesMin);
  ByteWriter out;
  out.Refer(large, /*lendable=*/true);
  out.Copy(large);
  EXPECT_TRUE(out.Peek().last_is_lendable);
  EXPECT_EQ(out.Peek().pieces().back().data(), large.data());
  out.Consume(large.size());
  EXPECT_FALSE(out.Peek().last_is_lendable);
}

}  // namespace
}  // namespace ferry
