#include "formats/timings/profile_json.h"

#include <cmath>

#include "formats/data/file_testing.h"
#include "support/folder.h"

namespace edgewise::testing {
namespace {

Profile example() {
  const StepSummary step{.kernel = "linear_6x16",
                         .nodes = {"</script>\"\\\n"},
                         .shape = {4, 8},
                         .tiles = 2,
                         .estimated_ms = 0.1,
                         .modelled_ms = 1.0 / 3,
                         .runners_up = {{"linear_4x24", "row-major", 0.2, -0.01, true}}};
  const PlanSummary plan{.arena_bytes = 128,
                         .inputs = {{"x", DType::kInt64, {4, 8}}},
                         .steps = {step},
                         .buffers = {{64, 64, 0, 0}}};
  return {
      "m.onnx", 2, {"chip", 50, 100, 10}, {{"open", 1}}, {{plan, 9, {1, 2}, {{0.5, 1.5}}, "ab"}}};
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(ProfileJson, RoundTrips) {
  const Profile profile = example(), read = parse_profile(to_json(profile));
  const PlanSummary& plan = profile.plans[0].plan;
  EXPECT_EQ(to_json(read), to_json(profile));
  EXPECT_EQ(read.plans.at(0).step_ms, profile.plans[0].step_ms);
  EXPECT_EQ(read.plans[0].plan.inputs, plan.inputs);
  EXPECT_EQ(read.plans[0].plan.steps.at(0).nodes, plan.steps[0].nodes);
  EXPECT_EQ(read.plans[0].plan.steps[0].modelled_ms, 1.0 / 3);
  EXPECT_EQ(to_json(parse_plan(to_json(plan))), to_json(plan));
}

TEST(ProfileJson, SurvivesNanOutputsAndNamesThatAreNotUtf8) {
  Profile profile = example();
  profile.model = "a\xff";
  profile.plans[0].output_samples = {{NAN}};
  const Profile read = parse_profile(to_json(profile));
  EXPECT_EQ(read.model, "a\uFFFD");
  EXPECT_TRUE(std::isnan(read.plans.at(0).output_samples.at(0).at(0)));
}

TEST(ProfileJson, IsRefusedWhereverItIsCutShort) {
  const std::string text = to_json(example());
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    ASSERT_TRUE(is_refused("truncated", [&] { parse_profile(text.substr(0, size)); })) << size;
  }
}

TEST(ProfileJson, NamesWhatIsMalformed) {
  const std::string text = to_json(example());
  const std::vector<std::pair<std::string, std::string_view>> faults = {
      {"[]", "\"format\""},
      {std::string(100000, '['), "nested too deeply"},
      {replaced(text, "\"version\":", "\"version\":7"), "format version 7"},
      {replaced(text, "\"threads\"", "\"thread\""), "\"threads\" is missing"},
      {replaced(text, "\"runs\":9", "\"runs\":-9"), "runs: expected a count"},
      {replaced(text, "\"chip\"", "1"), "name: expected text"},
      {replaced(text, "int64", "int65"), "an element type"}};
  for (const auto& fault : faults) {
    EXPECT_TRUE(is_refused(fault.second, [&] { parse_profile(fault.first); })) << fault.second;
  }
}

TEST(ProfileJson, NamesWhatIsInconsistent) {
  const std::vector<std::pair<std::string_view, void (*)(Profile&)>> faults = {
      {"no run", [](Profile& p) { p.plans.clear(); }},
      {"do not match", [](Profile& p) { p.plans[0].step_ms.clear(); }},
      {"do not match", [](Profile& p) { p.plans[0].step_ms[0].pop_back(); }},
      {"do not match", [](Profile& p) { p.plans[0].step_ms[0][0] = NAN; }},
      {"do not match", [](Profile& p) { p.plans[0].total_ms[0] = -1; }},
      {"outside the plan", [](Profile& p) { p.plans[0].plan.arena_bytes = 64; }},
      {"outside the plan", [](Profile& p) { p.plans[0].plan.buffers[0].last_step = 1; }},
      {"out of range", [](Profile& p) { p.plans[0].plan.steps[0].tiles = 0; }},
      {"out of range", [](Profile& p) { p.machine.gmacs_per_second = 0; }}};
  for (const auto& [cause, damage] : faults) {
    Profile profile = example();
    damage(profile);
    EXPECT_TRUE(is_refused(cause, [&] { parse_profile(to_json(profile)); })) << cause;
  }
}

TEST(ProfileJson, BlamesTheInput) {
  const Folder folder;
  EXPECT_THROW(parse_plan("{"), InputError);
  EXPECT_THROW(parse_profile("{"), InputError);
  EXPECT_THROW(read_profile(folder.path()), InputError);
}

TEST(ProfileJson, IsFoundInAFolderOfResults) {
  const Folder folder;
  EXPECT_TRUE(is_refused("profile.json: not a usable", [&] { read_profile(folder.path()); }));
  folder.write(kProfileFileName, to_json(example()));
  EXPECT_EQ(read_profile(folder.path()).model, "m.onnx");
}

}  // namespace
}  // namespace edgewise::testing
