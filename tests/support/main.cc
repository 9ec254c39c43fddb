// In CI, a test may skip only if it leaves its work to another stage. tests/python/conftest.py
// has the same rule.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace {

class SkipRule : public testing::EmptyTestEventListener {
 public:
  explicit SkipRule(const std::string& stage) : own_stage_("`.ci/full " + stage + '`') {}

  void OnTestEnd(const testing::TestInfo& test) override {
    const testing::TestResult& result = *test.result();
    if (!result.Skipped()) return;
    const std::string reason = result.GetTestPartResult(result.total_part_count() - 1).message();
    const auto says = [&](const std::string& words) {
      return reason.find(words) != std::string::npos;
    };
    EXPECT_TRUE(says("`.ci/full ") && !says(own_stage_)) << "it must run here, but " << reason;
  }

 private:
  std::string own_stage_;
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (const char* stage = std::getenv("EDGEWISE_CI_STAGE")) {
    testing::UnitTest::GetInstance()->listeners().Append(new SkipRule(stage));
  }
  return RUN_ALL_TESTS();
}
