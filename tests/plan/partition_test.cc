// Partitions, run on a make-believe device that has memory of its own and the CPU's kernels.
#include <cstring>

#include "base/checksum.h"
#include "base/pages.h"
#include "exec/executor.h"
#include "formats/data/file_testing.h"
#include "plan/runtime.h"
#include "support/graph_test.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class FakeRuntime final : public KernelRuntime {
 public:
  using Takes = std::function<bool(const Node&)>;

  FakeRuntime(std::string name, const Handover& handover, Takes takes)
      : KernelRuntime({std::move(name)}, portable_backend(), handover), takes_(std::move(takes)) {}

  Verdict judge(const Graph& graph, const Node& node) const override {
    return takes_(node) ? KernelRuntime::judge(graph, node) : Verdict{{}, "it will not"};
  }
  Lowered lower(const Graph& segment, const PlanOptions& options) const override {
    Lowered lowered = KernelRuntime::lower(segment, options);
    for (DraftStep& draft : lowered.steps) draft.step.runtime = target().runtime;
    return lowered;
  }

 private:
  Takes takes_;
};

class FakeProgram final : public DeviceProgram {
 public:
  FakeProgram(const Program& program, int restarts) : program_(program), restarts_(restarts) {
    for (const int64_t bytes : program.device_buffers) {
      std::memset(memory_.emplace_back(allocate_pages(bytes)).get(), 0xff, bytes);
    }
  }

  Outcome run(size_t first, std::span<const HostBuffers> host, std::span<double> /*ms*/) override {
    if (first + host.size() == program_.steps.size() && restarts_-- > 0) return Outcome::kRestart;
    for (HostBuffers buffers : host) {
      Step step = program_.steps[first++];
      for (size_t i = 0; i < buffers.size(); ++i) {
        const Operand& operand = step.operand(i);
        if (operand.space == Space::kDevice) buffers[i] = memory_[operand.location].get();
      }
      if (step.kernel == "upload" || step.kernel == "download") {
        std::memcpy(buffers[1], buffers[0], step.output().type.bytes());
        continue;
      }
      step.runtime = kCpu;
      const std::unique_ptr<Job> job = portable_backend().bind(step, 1);
      const std::shared_ptr<std::byte> scratch = allocate_pages(job->scratch_bytes());
      for (int64_t task = 0; task < job->tasks(); ++task) job->run({buffers, scratch.get()}, task);
    }
    return Outcome::kDone;
  }

 private:
  const Program& program_;
  int restarts_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

class FakeDevice final : public Device {
 public:
  explicit FakeDevice(std::string runtime) : info_{std::move(runtime)} {}

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceProgram> load(const Program& program) const override {
    return std::make_unique<FakeProgram>(program, 1);
  }

 private:
  DeviceInfo info_;
};

::testing::AssertionResult computes_on_devices(const Plan& plan, const Graph& graph) {
  const FakeDevice gpu("gpu"), dsp("dsp");
  ThreadPool pool(2);
  Executor executor(with_packed_weights(plan), portable_backend(), pool,
                    std::array<const Device*, 2>{&gpu, &dsp});
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  std::vector<const void*> from(inputs.size());
  std::ranges::transform(inputs, from.begin(), &Tensor::storage);
  std::vector<Tensor> outputs;
  std::vector<void*> to;
  for (const TensorInfo& info : plan.program.outputs) {
    const Tensor& output = outputs.emplace_back(type_of(info));
    to.push_back(output.ref().data);
  }
  executor.run(from, to);
  return all_close(outputs, interpret(graph, inputs)) << '\n' << listing(plan.program);
}

/// Such as "gpu cpu gpu".
std::string segments_of(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.program.steps) {
    if (!text.ends_with(step.runtime)) text += (text.empty() ? "" : " ") + step.runtime;
  }
  return text;
}

int64_t count_kernel(const Plan& plan, std::string_view kernel) {
  return std::ranges::count(plan.program.steps, kernel, &Step::kernel);
}

class Partitions : public GraphTest {
 protected:
  Plan plan_for(ValueId y, double handover_nanoseconds, bool cpu_takes_rest = true) {
    graph.outputs = {{"y", y}};
    const FakeRuntime gpu("gpu", {handover_nanoseconds, 0, true},
                          [](const Node& node) { return node.op != Op::kSin; });
    return make_plan(graph, std::array<const Runtime*, 1>{&gpu}, portable_backend(),
                     cpu_takes_rest);
  }
  ValueId refused(ValueId x, const std::string& name) {
    b.set_sources({name});
    const ValueId y = b.activate(x, {Op::kSin});
    b.set_sources({"other"});
    return y;
  }
};

TEST_F(Partitions, ComputeTheSameWhereverNodesGo) {
  int mixed = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const Graph model = seed % 5 == 0 ? residual_network(seed) : optimized(random_graph(seed));
    const auto takes = [seed](uint64_t salt) {
      return [=](const Node& node) {
        return checksum(fmt::format("{} {} {}", seed, salt, node.outputs[0])) % 2 == 0;
      };
    };
    const FakeRuntime gpu("gpu", {.own_memory = true}, takes(1)), dsp("dsp", {}, takes(2));
    const Plan plan =
        make_plan(model, std::array<const Runtime*, 2>{&gpu, &dsp}, portable_backend(), true);
    ASSERT_TRUE(computes_on_devices(plan, model)) << "seed " << seed;
    mixed += segments_of(plan).size() > std::string_view("gpu cpu gpu").size() ? 1 : 0;
  }
  EXPECT_GT(mixed, 50);
}

TEST_F(Partitions, KeepAModelThatIsTakenWholeOnTheDeviceHoweverSmall) {
  const Plan plan = plan_for(relu(linear(input({2, 4}), 4)), 1e9);
  EXPECT_EQ(segments_of(plan), "gpu");
  EXPECT_THAT(plan.program.fallbacks, IsEmpty());
}

TEST_F(Partitions, LeaveSmallIslandsOnTheCpu) {
  ValueId x = input({2, 4});
  for (int i = 0; i < 5; ++i) x = relu(refused(x, fmt::format("sin{}", i)));
  const Plan plan = plan_for(x, 50'000);
  EXPECT_EQ(segments_of(plan), "cpu");
  EXPECT_THAT(plan.program.fallbacks,
              ElementsAre(HasSubstr("'sin4': on cpu; not on gpu, as it will"),
                          HasSubstr("transfers would cost more")));
}

TEST_F(Partitions, LeaveATensorOnTheDeviceWhileTheCpuWorks) {
  const ValueId skip = conv(input({1, 16, 16, 16}), 32, 3);
  const ValueId around = conv(refused(conv(skip, 32, 1), "sin"), 32, 1);
  const Plan plan = plan_for(conv(b.add(Op::kAdd, {around, skip}), 8, 3), 1000);
  EXPECT_EQ(segments_of(plan), "gpu cpu gpu");
  EXPECT_EQ(count_kernel(plan, "upload"), 2);
  EXPECT_EQ(count_kernel(plan, "download"), 2);
  EXPECT_TRUE(computes_on_devices(plan, graph));
}

TEST_F(Partitions, ShareTheDevicesBuffers) {
  ValueId x = input({8, 16});
  for (int i = 0; i < 20; ++i) x = linear(x, 16);
  EXPECT_THAT(plan_for(x, 0).program.device_buffers, ElementsAre(512, 512));
}

TEST_F(Partitions, NameTheNodesThatAStrictListCannotTake) {
  const ValueId y = refused(relu(refused(input({4}), "first")), "second");
  EXPECT_TRUE(
      is_refused("'first', 'second': not on gpu, as it will not", [&] { plan_for(y, 0, false); }));
}

}  // namespace
}  // namespace edgewise::testing
