#include "formats/timings/profile_json.h"
#include "support/api_test.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Compile : public ApiTest {
 protected:
  std::string compiled(const CompileOptions& options = {}) const {
    compile(model, output, options);
    return folder.read("output.ewm");
  }

  const std::filesystem::path output = folder / "output.ewm";
};

TEST_F(Compile, GivesAContainerItsOwnBytesBack) {
  EXPECT_TRUE(compiled({.cpus = {native.target().cpu}}) == folder.read("model.ewm"));
}

TEST_F(Compile, PlansForTheLeastInstructionSetThatThePrecisionNeeds) {
  const auto planned_for = [&](const std::string& cpu, CpuPrecision precision) {
    compiled({.cpus = {cpu}, .precision = precision});
    const container::Reader reader(map_file(output));
    EXPECT_EQ(reader.settings().precision, precision);
    return reader.plans().at(0).target.cpu;
  };
  using enum CpuPrecision;
  EXPECT_EQ(planned_for("neon-i8mm", kFloat32), "neon");
  EXPECT_EQ(planned_for("neon-i8mm", kFast), "neon-dotprod");
  EXPECT_EQ(planned_for("neon-i8mm", kBfloat16), "neon-i8mm");
  compiled({.cpus = {"neon-i8mm"}, .prefer = Preference::kSize, .precision = kFast});
  EXPECT_EQ(container::Reader(map_file(output)).plans().at(0).target.cpu, "neon");
  EXPECT_EQ(planned_for("neon-sme", kFloat32), "neon-sme");
  EXPECT_EQ(planned_for("avx512-bf16", kFloat16), "avx512");
  EXPECT_EQ(planned_for("avx512-bf16", kFast), "avx512-bf16");
}

TEST_F(Compile, LeavesSessionsTheLastWordOnThePrecision) {
  const bool has_halves = is_half(cpu::find_isa("").narrowest(CpuPrecision::kFast));
  const auto uses_halves = [](const Session& session) {
    return session.plan_json().find("float16") != std::string::npos;
  };
  compiled({.precision = CpuPrecision::kFast});
  const bool compiled_with_halves = uses_halves(Session(output, {.on_notice = note}));
  EXPECT_EQ(compiled_with_halves, uses_halves(Session(model, {.on_notice = [](std::string_view) {},
                                                              .precision = CpuPrecision::kFast})));
  EXPECT_THAT(notices, IsEmpty());

  Session exact(output, {.on_notice = note, .precision = CpuPrecision::kFloat32});
  EXPECT_FALSE(uses_halves(exact));
  EXPECT_TRUE(runs_correctly(exact));
  EXPECT_EQ(notices.size(), has_halves ? 1 : 0);
}

TEST_F(Compile, StoresAPlanForEachInstructionSet) {
  compiled({.cpus = {"avx512", "avx2", "neon", "portable", "neon"}});
  EXPECT_EQ(container::Reader(map_file(output)).plans().size(), 4);
  for (const Backend& backend : runnable_backends()) {
    Session session(output, {.cpu = backend.target().cpu, .on_notice = note});
    EXPECT_EQ(parse_plan(session.plan_json()).cpu, cpu::find_isa(backend.target().cpu).base);
    EXPECT_TRUE(runs_correctly(session));
  }
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Compile, RecordsAPreferenceForSizeThatLaterPlansFollow) {
  use(wide_convolution());
  EXPECT_THAT(compiled({.cpus = {"neon"}}), HasSubstr("winograd"));
  EXPECT_THAT(compiled({.cpus = {"neon"}, .prefer = Preference::kSize}),
              ::testing::Not(HasSubstr("winograd")));
  Session session(output, {.cpu = "portable", .on_notice = note});
  for (const StepSummary& step : parse_plan(session.plan_json()).steps) {
    EXPECT_FALSE(step.kernel.starts_with("winograd"));
  }
  EXPECT_TRUE(runs_correctly(session));
}

TEST_F(Compile, LeavesAnEarlierOutputAloneIfItFails) {
  const std::string earlier = compiled();
  const auto refuses = [&](std::string_view cause, const CompileOptions& options) {
    return is_refused(cause, [&] { compiled(options); });
  };
  EXPECT_TRUE(refuses("unknown instruction set", {.cpus = {"mmx"}}));
  EXPECT_TRUE(refuses("not an input", {.shapes = {{"z", {1}}}}));
  EXPECT_TRUE(refuses("more than 0 seconds", {.tune_seconds = 0}));
  EXPECT_TRUE(refuses("give only one", {.tune = true, .profile = model}));
  EXPECT_TRUE(refuses("not a usable profile", {.profile = model}));
  EXPECT_TRUE(folder.read("output.ewm") == earlier);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST_F(Compile, RefusesItsInputAndAnotherFormatsName) {
  EXPECT_TRUE(is_refused("the model itself", [&] { compile(model, folder / "./model.ewm"); }));
  EXPECT_TRUE(is_refused("says a Qualcomm DLC", [&] { compile(model, folder / "model.Dlc"); }));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(Compile, PlansFromAProfileOfTheSameModelOnly) {
  Session session(model, {.profile = true});
  session.run(inputs);
  folder.write(kProfileFileName, session.profile_json());
  compiled({.profile = folder.path()});
  Session replanned(output);
  EXPECT_TRUE(std::ranges::any_of(parse_plan(replanned.plan_json()).steps, &StepSummary::measured));
  EXPECT_TRUE(runs_correctly(replanned));

  container::write(model, mobile_network(1), {}, {.fingerprint = 1});
  EXPECT_TRUE(is_refused("of another model", [&] { compiled({.profile = folder.path()}); }));
}

TEST_F(Compile, KnowsAProfileFromAnotherReleaseByItsInputsAndNodes) {
  const auto named = [](Graph network, std::string_view prefix) {
    for (int i = 0; Node & node : network.nodes) node.sources = {fmt::format("{}{}", prefix, i++)};
    return network;
  };
  use(named(residual_network(1), "node"));
  Session session(model, {.profile = true});
  session.run(inputs);
  folder.write(kProfileFileName, session.profile_json());
  const auto compile_as = [&](const Graph& network) {
    container::write(model, network, {}, {.fingerprint = 1});
    compiled({.profile = folder.path()});
  };
  compile_as(graph);
  EXPECT_TRUE(
      std::ranges::any_of(parse_plan(Session(output).plan_json()).steps, &StepSummary::measured));
  EXPECT_THROW(compile_as(named(residual_network(1), "layer")), InputError);
  EXPECT_THROW(compile_as(named(residual_network(1, 2), "node")), InputError);
  EXPECT_THROW(compile_as(named(mobile_network(1), "node")), InputError);
}

TEST_F(Compile, TunesToTheSameBytesFromItsCacheAndSparesADamagedOne) {
  const CompileOptions options{
      .on_notice = note, .tune = true, .tune_seconds = 600, .tune_cache = folder / "cache.json"};
  const std::string first = compiled(options);
  EXPECT_TRUE(compiled(options) == first);
  EXPECT_THAT(notices, IsEmpty());

  folder.write("cache.json", "notes");
  compiled(options);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("cache.json is ignored")));
  EXPECT_EQ(folder.read("cache.json"), "notes");
  Session session(output);
  EXPECT_TRUE(runs_correctly(session));
}

}  // namespace
}  // namespace edgewise::testing
