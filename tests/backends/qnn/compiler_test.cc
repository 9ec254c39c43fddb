#include "backends/qnn/compiler.h"

#include <csignal>

#include "export/onnx/export.h"
#include "support/folder.h"
#include "support/graph_test.h"

namespace edgewise::qnn {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::ThrowsMessage;

constexpr int kSm8650 = 57;

TEST(Child, KeepsItsOutputAndItsMemory) {
  const testing::Folder folder;
  int changed = 0;
  const ChildResult result = run_in_child(folder.path(), [&] {
    std::fputs("one ", stderr);
    std::fputs("two", stdout);
    changed = 1;
  });
  EXPECT_EQ(result.output, "one two");
  EXPECT_EQ(result.failure, std::nullopt);
  EXPECT_EQ(changed, 0);
}

TEST(Child, SaysHowItFailed) {
  const auto failure_of = [](const std::function<void()>& work) {
    return run_in_child(testing::Folder().path(), work).failure;
  };
  EXPECT_EQ(failure_of([] { fail("no such chip"); }), "no such chip");
  EXPECT_THAT(failure_of([] { std::raise(SIGSEGV); }), Optional(HasSubstr("crashed")));
  EXPECT_THAT(failure_of([] { std::raise(SIGKILL); }), Optional(HasSubstr("lack of memory")));
  EXPECT_EQ(failure_of([] { std::_Exit(0); }), "it stopped early");
}

TEST(QnnMissing, SaysHowToInstallIt) {
  if (is_installed()) GTEST_SKIP() << "the extra 'qnn' is installed; see `.ci/full run`";
  EXPECT_THAT([] { compile("", kSm8650, "context"); },
              ThrowsMessage<DeviceError>(HasSubstr("pip install")));
  EXPECT_THAT([] { to_dlc("", kSm8650); }, ThrowsMessage<DeviceError>(HasSubstr("pip install")));
}

class QnnCompiler : public testing::GraphTest {
 protected:
  void SetUp() override {
    if (!is_installed()) GTEST_SKIP() << "it needs the extra 'qnn'; see `.ci/full qnn`";
  }

  std::string model(ValueId y) {
    graph.outputs = {{"y", y}};
    return onnx::export_model(without_dead_code(graph));
  }
};

TEST_F(QnnCompiler, GivesFiguresAContextAndADlc) {
  const std::string bytes = model(relu(conv(input({1, 32, 16, 16}), 64, 1)));
  const Compilation first = compile(bytes, kSm8650, "a model");
  EXPECT_TRUE(first.figures.accepted);
  EXPECT_TRUE(first.figures.rejected.empty());
  EXPECT_EQ(first.figures.transposes, 2);  // To channels-last and back.
  // The input, the output, and little more than the weights.
  constexpr int64_t kPortBytes = int64_t{32 + 64} * 16 * 16 * 4;
  EXPECT_GE(first.figures.traffic_bytes, kPortBytes);
  EXPECT_LT(first.figures.traffic_bytes, 2 * kPortBytes);
  EXPECT_GT(first.binary.size, 32 * 64 * 2U);
  EXPECT_THAT(std::string(first.model.text()), HasSubstr("a model_qnn.bin"));
  EXPECT_EQ(compile(bytes, kSm8650, "again").figures.traffic_bytes, first.figures.traffic_bytes);
  EXPECT_TRUE(to_dlc(bytes, kSm8650).text().starts_with("PK"));
}

TEST_F(QnnCompiler, NamesTheNodesThatItRejects) {
  const std::string bytes = model(relu(b.elementwise(Op::kErf, {relu(input({4, 32}))})));
  const Compilation result = compile(bytes, kSm8650, "context");
  EXPECT_FALSE(result.figures.accepted);
  EXPECT_THAT(result.figures.rejected, ::testing::ElementsAre(HasSubstr("(Erf)")));
  EXPECT_EQ(result.binary.size, 0U);
  EXPECT_THROW(to_dlc(bytes, kSm8650), DeviceError);
}

TEST_F(QnnCompiler, FailsOnWhatIsNoModel) {
  EXPECT_THAT([] { compile("no model", kSm8650, "context"); },
              ThrowsMessage<DeviceError>(HasSubstr("Qualcomm's compiler failed")));
}

}  // namespace
}  // namespace edgewise::qnn
