#include <sched.h>

#include "formats/timings/profile_json.h"
#include "graph/builder.h"
#include "support/allocations.h"
#include "support/api_test.h"
#include "support/small_model.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Sessions = ApiTest;

TEST_F(Sessions, RunAContainerWithoutANotice) {
  Session first(model, {.on_notice = note});
  Session session = std::move(first);
  EXPECT_THAT(session.inputs(), ElementsAre(TensorInfo{"x", DType::kFloat32, {1, 3, 6, 6}}));
  EXPECT_EQ(session.outputs()[0].name, "y");
  EXPECT_TRUE(runs_correctly(session));
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Sessions, AllocateNothingAfterTheFirstRun) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    use(seed == 0 ? residual_network(1, 1 << 10) : optimized(random_graph(seed)));
    for (const int threads : {1, 2}) {
      const int64_t at_first = allocations();
      Session session(model, {.threads = threads});
      session.run(inputs);
      const int64_t before = allocations();
      session.run(inputs);
      EXPECT_EQ(allocations(), before) << "seed " << seed << ", " << threads << " threads";
      ASSERT_GT(before, at_first) << "allocations are not counted";
    }
  }
}

TEST_F(Sessions, AllocateNothingWhileAnOpenSizeRepeats) {
  folder.write("open.onnx", small_model({1, 4, kDynamic, kDynamic}));
  Session session(folder / "open.onnx");
  const std::vector<float> x = waves(int64_t{4} * 30 * 30, 1);
  for (const int64_t width : {9, 30, 1, 17}) {
    const Ints shape = {1, 4, 30, width};
    const std::array given = {TensorView{"x", DType::kFloat32, shape, x.data()}};
    session.run(given);
    const int64_t before = allocations();
    const int64_t result_width = session.run(given)[0].shape[3];
    EXPECT_EQ(allocations(), before) << "width " << width;
    EXPECT_EQ(result_width, width);
  }
}

TEST_F(Sessions, WriteIntoTheBuffersOfEachCall) {
  Session session(model);
  const TensorType type = type_of(session.prepare(inputs)[0]);
  const Tensor first(type), second(type);
  session.run_into(inputs, std::array{first.ref().data});
  const int64_t before = allocations();
  session.run_into(inputs, std::array{second.ref().data});
  EXPECT_EQ(allocations(), before);
  EXPECT_TRUE(close(first, interpret(graph, tensors)[0], 1e-4));
  EXPECT_TRUE(first == second);
}

TEST_F(Sessions, NameWhatIsWrongWithTheArgumentsAndStayUsable) {
  Session session(model);
  const auto refuses = [&](std::string_view cause, const std::vector<TensorView>& given) {
    return is_refused(cause, [&] { session.run(given); });
  };
  const TensorView x = inputs[0];
  const Ints other = {1, 3, 6};
  EXPECT_TRUE(refuses("input 'x' is missing", {}));
  EXPECT_TRUE(refuses("given twice", {x, x}));
  EXPECT_TRUE(refuses("no input 'z'; its inputs are 'x'", {{"z", x.dtype, x.shape, x.data}}));
  EXPECT_TRUE(refuses("must be float32, but is int32", {{"x", DType::kInt32, x.shape, x.data}}));
  EXPECT_TRUE(refuses("[1,3,6,6], but has [1,3,6]", {{"x", x.dtype, other, x.data}}));
  EXPECT_TRUE(refuses("'x' is null", {{"x", x.dtype, x.shape, nullptr}}));
  EXPECT_TRUE(refuses("not aligned", {{"x", x.dtype, x.shape, tensors[0].storage() + 1}}));
  EXPECT_TRUE(is_refused("0 buffers are given", [&] { session.run_into(inputs, {}); }));
  EXPECT_TRUE(is_refused("'y' is null", [&] { session.run_into(inputs, std::array<void*, 1>{}); }));
  EXPECT_TRUE(runs_correctly(session));
}

TEST_F(Sessions, NameWhatIsWrongWithTheOptionsOrTheFile) {
  const auto refuses = [&](std::string_view cause, const SessionOptions& options = {}) {
    return is_refused(cause, [&] { const Session session(model, options); });
  };
  EXPECT_TRUE(refuses("-1 threads", {.threads = -1}));
  EXPECT_TRUE(refuses("unknown runtime 'tpu'", {.runtimes = {"tpu"}}));
  EXPECT_TRUE(refuses("add 'cpu'", {.runtimes = {"dsp"}}));
  EXPECT_TRUE(refuses("unknown instruction set", {.cpu = "mmx"}));
  EXPECT_TRUE(refuses("compiled for the shape", {.shapes = {{"x", {2, 3, 6, 6}}}}));
  EXPECT_TRUE(refuses("of a container are settled", {.as_written = true}));
  folder.write("model.ewm", folder.read("model.ewm").substr(0, 100));
  EXPECT_TRUE(refuses("model.ewm: the container is damaged"));
  folder.write("model.ewm", "");
  EXPECT_TRUE(refuses("model.ewm: it is empty"));
}

TEST_F(Sessions, GiveTheirErrorsKinds) {
  EXPECT_THROW(Session(model, {.threads = -1}), InputError);
  EXPECT_THROW(Session(model, {.runtimes = {"tpu"}}), InputError);
  EXPECT_THROW(Session(model, {.cpu = "mmx"}), InputError);
  EXPECT_THROW(Session(model, {.shapes = {{"x", {1}}}}), InputError);
  EXPECT_THROW(Session(folder / "absent.ewm"), InputError);
  EXPECT_THROW(Session(model).run({}), InputError);
  EXPECT_THROW(Session(model, {.runtimes = {"dsp"}}), DeviceError);
  EXPECT_THROW(Session(model, {.on_notice = note, .memory_limit = 1}), UnsupportedError);

  Plan plan = make_plan(graph, native);
  container::write(model, graph, std::array{plan}, {.runtimes = {"tpu"}});
  EXPECT_THROW(Session{model}, UnsupportedError);
  plan.program.arena_bytes = 0;
  container::write(model, graph, std::array{plan}, {});
  EXPECT_THROW(Session{model}, InvalidModelError);
}

TEST_F(Sessions, SkipAnAbsentRuntimeWithANotice) {
  Session session(model, {.runtimes = {"dsp", "cpu"}, .on_notice = note});
  EXPECT_THAT(notices, ElementsAre(HasSubstr("'dsp' is not available")));
  EXPECT_TRUE(runs_correctly(session));
}

TEST_F(Sessions, ReplanForAnotherProcessorOrReleaseWithANotice) {
  for (const cpu::Isa& isa : cpu::all_isas()) {
    if (isa.name != isa.base) continue;
    Plan plan = make_plan(graph, cpu::CpuBackend(isa));
    const bool stale = plan.program.target == native.target();
    if (stale) ++plan.program.target.kernel_set;
    container::write(model, graph, std::array{plan}, {});
    notices.clear();
    Session session(model, {.on_notice = note});
    EXPECT_THAT(notices,
                ElementsAre(HasSubstr("no plan for " + std::string(cpu::find_isa("").name) +
                                      (stale ? " from this release" : ","))));
    EXPECT_TRUE(runs_correctly(session)) << isa.name;
  }
}

TEST_F(Sessions, TakeTheirOwnResultsAsInputs) {
  Graph turn;
  Builder b(turn);
  turn.outputs = {{"y", b.transpose(turn.add_input("x", {DType::kFloat32, {40, 40}}), {1, 0})}};
  use(std::move(turn));
  Session session(model);
  for (int i = 0; i < 4; ++i) inputs[0].data = session.run(inputs)[0].data;
  EXPECT_EQ(std::memcmp(inputs[0].data, tensors[0].storage(), tensors[0].type().bytes()), 0);
}

TEST_F(Sessions, OutliveTheirFile) {
  Session session(model);
  folder.write("model.ewm", "something else");
  EXPECT_TRUE(runs_correctly(session));
}

TEST_F(Sessions, ProfileOnlyIfAskedTo) {
  EXPECT_TRUE(is_refused("not opened for profiling", [&] { Session(model).profile_json(); }));
  Session session(model, {.profile = true});
  EXPECT_TRUE(is_refused("run the model first", [&] { session.profile_json(); }));
  for (int i = 0; i < 3; ++i) session.run(inputs);
  const PlanProfile profile = parse_profile(session.profile_json()).plans.at(0);
  EXPECT_EQ(profile.runs, 3);
  EXPECT_EQ(to_json(profile.plan), session.plan_json());
}

TEST_F(Sessions, ForAnotherProcessorShowTheirPlanAndRefuseToRun) {
#ifdef __aarch64__
  const std::string absent = "avx2";
#else
  const std::string absent = "neon";
#endif
  EXPECT_TRUE(is_refused("cannot run", [&] { Session(model, {.cpu = absent}); }));
  Session session(model, {.cpu = absent, .on_notice = note, .inspect_only = true});
  EXPECT_THAT(session.plan_json(), HasSubstr(absent));
  EXPECT_TRUE(is_refused("cannot run", [&] { session.run(inputs); }));
}

TEST_F(Sessions, TakeAThreadForEachCpuThatTheyMayUse) {
  cpu_set_t all, one;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  EXPECT_EQ(Session(model).threads(), CPU_COUNT(&all));
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(Session(model).threads(), 1);
  EXPECT_EQ(Session(model, {.threads = 3}).threads(), 3);
  EXPECT_EQ(sched_setaffinity(0, sizeof(all), &all), 0);
}

}  // namespace
}  // namespace edgewise::testing
