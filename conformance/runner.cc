#include <gtest/gtest.h>

#include "base/text.h"
#include "conformance/suite.h"

namespace ferry::conformance {
namespace {

using OnVerdict = std::function<void(const Verdict&, int total)>;

std::string ReasonOf(const testing::TestPartResult& part) {
  std::string_view message = part.message();
  if (constexpr std::string_view kFiller = "Failed\n"; message.starts_with(kFiller))
    message.remove_prefix(kFiller.size());
  if (part.skipped() || part.file_name() == nullptr) return Printable(message);
  const std::string_view path = part.file_name();
  return fmt::format("{} ({}:{})", Printable(message), path.substr(path.rfind('/') + 1),
                     part.line_number());
}

class Collector final : public testing::EmptyTestEventListener {
 public:
  explicit Collector(const OnVerdict& on_verdict) : on_verdict_(on_verdict) {}

  void OnTestEnd(const testing::TestInfo& test) override {
    const testing::TestResult& result = *test.result();
    const auto [contract, subject] = SplitAt(test.test_suite_name(), '/');
    Verdict& verdict = verdicts.emplace_back(
        Verdict{std::string(contract), std::string(subject.value_or("")), test.name()});
    verdict.seconds = static_cast<double>(result.elapsed_time()) / 1e3;
    if (result.Skipped()) verdict.outcome = Verdict::Outcome::kSkip;
    if (result.Failed()) verdict.outcome = Verdict::Outcome::kFail;
    for (int i = 0; i < result.total_part_count() && verdict.reason.empty(); ++i) {
      const testing::TestPartResult& part = result.GetTestPartResult(i);
      if (result.Failed() ? part.failed() : part.skipped()) verdict.reason = ReasonOf(part);
    }
    if (on_verdict_) on_verdict_(verdict, testing::UnitTest::GetInstance()->test_to_run_count());
  }

  std::vector<Verdict> verdicts;

 private:
  const OnVerdict& on_verdict_;
};

// Global, as GoogleTest's own list of tests is.
std::function<bool(const std::string&)> wanted;

}  // namespace

void RegisterOnly(std::function<bool(const std::string&)> accepts) { wanted = std::move(accepts); }
bool IsWanted(const std::string& name) { return !wanted || wanted(name); }

std::vector<Verdict> RunQuietly(const OnVerdict& on_verdict) {
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  const std::unique_ptr<testing::TestEventListener> printer(
      listeners.Release(listeners.default_result_printer()));
  Collector collector(on_verdict);
  listeners.Append(&collector);
  [[maybe_unused]] const int failed = RUN_ALL_TESTS();  // the verdicts say the same
  listeners.Release(&collector);
  return std::move(collector.verdicts);
}

}  // namespace ferry::conformance
