// How a case is written once and registered for any number of subjects.
#pragma once

#include <algorithm>
#include <vector>

#include "ferry/conformance.h"
#include "ferry/pattern.h"
#include "ferry/testing.h"

namespace ferry::conformance {

// How long to wait for something that must not happen.
inline constexpr std::chrono::milliseconds kMoment(20);

template <class SubjectType>
class Contract : public testing::Test {
 public:
  using Subject = SubjectType;
  explicit Contract(Subject subject) : subject_(std::move(subject)) {}

 protected:
  const Subject& subject() const { return subject_; }
  static const Os& os() { return LinuxOs(); }
  static Deadline Soon() { return os().clock->After(kPatience); }

  size_t Capped(size_t bytes) const { return std::min(bytes, subject_.transfer_bytes_max); }

  void NeedDestructive() const {
    if (!subject_.destructive) SkipTest("needs --destructive");
  }

 private:
  void SetUp() override {
    if (!subject_.unavailable.empty()) GTEST_SKIP() << subject_.unavailable;
  }

  Subject subject_;
};

// See RegisterOnly.
bool IsWanted(const std::string& name);

// The cases of one file.
template <class Fixture>
class Cases {
 public:
  template <class Case>
  bool Add(const char* name, const char* file, int line) {
    cases_.push_back({name, file, line, [](const Fixture::Subject& subject) -> Fixture* {
                        return new Case(subject);
                      }});
    return true;
  }

  void Register(std::string_view contract, const Fixture::Subject& subject) const {
    const std::string suite = fmt::format("{}/{}", contract, subject.name);
    for (const Entry& entry : cases_) {
      if (!IsWanted(fmt::format("{}.{}", suite, entry.name))) continue;
      testing::RegisterTest(suite.c_str(), entry.name, nullptr, nullptr, entry.file, entry.line,
                            [subject, make = entry.make] { return make(subject); });
    }
  }

 private:
  struct Entry {
    const char* name;
    const char* file;
    int line;
    Fixture* (*make)(const Fixture::Subject&);
  };
  std::vector<Entry> cases_;
};

}  // namespace ferry::conformance

// Adds to the file's `Cases<Fixture> cases`. The body follows, as after TEST_F.
// NOLINTBEGIN(bugprone-macro-parentheses): both are type names
#define FERRY_CASE(Fixture, Name)                                  \
  class Name final : public Fixture {                              \
    using Fixture::Fixture;                                        \
    void TestBody() override;                                      \
  };                                                               \
  const bool k##Name = cases.Add<Name>(#Name, __FILE__, __LINE__); \
  void Name::TestBody()
// NOLINTEND(bugprone-macro-parentheses)
