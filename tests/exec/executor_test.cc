#include "exec/executor.h"

#include <cmath>

#include "formats/data/file_testing.h"
#include "support/graph_test.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

class Execution : public GraphTest {
 protected:
  Program program_for(ValueId y) {
    graph.outputs = {{"y", y}};
    return with_packed_weights(make_plan(graph, portable_backend()));
  }
};

TEST_F(Execution, RefusesAProgramThatWouldLeaveItsMemory) {
  // From the input into the arena, then from there into the output.
  const Program good = program_for(linear(linear(input({4, 8}), 8), 8));
  ASSERT_EQ(good.steps.size(), 2);
  const std::vector<std::pair<std::string_view, void (*)(Program&)>> faults = {
      {"out of range", [](Program& p) { p.arena_bytes = -64; }},
      {"out of range", [](Program& p) { p.arena_bytes += 1; }},
      {"out of range", [](Program& p) { p.tile_bytes = int64_t{1} << 60; }},
      {"outside its buffer", [](Program& p) { p.arena_bytes -= 64; }},
      {"outside its buffer", [](Program& p) { p.steps[0].outputs[0].location = 4; }},
      {"outside its buffer", [](Program& p) { p.steps[0].outputs[0].location = -4; }},
      {"outside its buffer", [](Program& p) { p.steps[0].inputs[0].location = -1; }},
      {"outside its buffer",
       [](Program& p) {
         p.steps[0].inputs[0].layout = {{32, -1}};
       }},
      {"outside its buffer",
       [](Program& p) {
         p.steps[0].inputs[0].layout = {{16, 1}};
       }},
      {"outside its buffer", [](Program& p) { p.inputs[0].shape[0] = 3; }},
      {"outside its buffer", [](Program& p) { p.outputs[0].dtype = DType::kUint8; }},
      {"outside its buffer", [](Program& p) { p.weights[0].size -= 1; }},
      {"outside its buffer",
       [](Program& p) { p.steps[0].tiles = 2, p.steps[0].inputs[0].tile_stride = 1; }},
      {"misaligned", [](Program& p) { p.steps[0].outputs[0].location = 2; }},
      {"does not exist", [](Program& p) { p.steps[1].outputs[0].location = 1; }},
      {"does not exist", [](Program& p) { p.weights.pop_back(); }},
      {"unknown space", [](Program& p) { p.steps[0].inputs[0].space = Space{9}; }},
      {"read-only", [](Program& p) { p.steps[1].outputs[0].space = Space::kInput; }},
      {"no valid layout",
       [](Program& p) {
         p.steps[1].outputs[0].layout = {{32, 0}};
       }},
      {"shape rule",
       [](Program& p) {
         p.steps[1].outputs[0].type.shape = {8, 4};
       }},
      {"shape rule", [](Program& p) { p.steps[1].outputs.clear(); }},
      {"too many operands", [](Program& p) { p.steps[0].inputs.resize(kMaxOperands); }},
      {"only its device", [](Program& p) { p.steps[0].op = Op::kDelegate; }},
      {"no runtime", [](Program& p) { p.steps[0].runtime = "dsp"; }},
      {"cannot take its operands", [](Program& p) { p.steps[0].kernel = "softmax"; }},
      {"number of tiles", [](Program& p) { p.steps[0].tiles = 0; }},
      {"fit its tiles", [](Program& p) { p.steps[0].outputs[0].space = Space::kTile; }},
      {"fit its tiles", [](Program& p) { p.steps[0].inputs[0].tile_stride = -1; }},
      {"no tiles in common", [](Program& p) { p.steps[1].joins_previous = true; }},
      {"no tiles in common",
       [](Program& p) { p.steps[0].tiles = 2, p.steps[0].joins_previous = true; }},
  };
  ThreadPool pool(1);
  EXPECT_NO_THROW(Executor(good, portable_backend(), pool));
  for (size_t i = 0; i < faults.size(); ++i) {
    Program program = good;
    faults[i].second(program);
    EXPECT_TRUE(is_refused(faults[i].first,
                           [&] { const Executor executor(program, portable_backend(), pool); }))
        << "fault " << i;
  }
}

TEST_F(Execution, NamesTheNodeThatMeetsBadDataAndRunsAgainAfterwards) {
  const TensorType type{DType::kInt64, {5000}};
  const ValueId x = graph.add_input("x", type);
  b.set_sources({"divide"});
  const ValueId quotient = b.add(Op::kDiv, {x, x});
  b.set_sources({"double"});
  const Program program = program_for(b.add(Op::kAdd, {quotient, quotient}));
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);
    Executor executor(program, portable_backend(), pool);
    const Tensor y(type);
    const auto run = [&](double value) {
      const Tensor values = Tensor::filled(type, value).dense();
      executor.run(std::array<const void*, 1>{values.storage()}, std::array{y.ref().data});
    };
    EXPECT_TRUE(is_refused("node 'divide': integer division by zero", [&] { run(0); }));
    run(7);
    EXPECT_EQ(y.ints(), Ints(5000, 2));
  }
}

TEST_F(Execution, GivesEachStepATime) {
  const Program program = program_for(linear(linear(input({4, 8}), 8), 8));
  ThreadPool pool(2);
  Executor executor(program, portable_backend(), pool);
  std::array<float, 32> x{}, y{};
  std::vector<double> milliseconds(program.steps.size(), NAN);
  executor.run(std::array<const void*, 1>{x.data()}, std::array<void*, 1>{y.data()}, milliseconds);
  EXPECT_THAT(milliseconds, ::testing::Each(::testing::Ge(0)));
}

TEST(TaskBoard, GivesAThreadTheFarHalfOfWhatAnotherHasLeft) {
  TaskBoard board(1, 2);
  board.set_tasks(0, 16);
  board.reset();
  std::vector<int64_t> order;
  board.work(0, 1, [&](int64_t task) { order.push_back(task); });
  EXPECT_THAT(order, ::testing::ElementsAre(8, 9, 10, 11, 12, 13, 14, 15, 4, 5, 6, 7, 2, 3, 1, 0));
}

TEST(TaskBoard, RunsEachTaskOnceAndEachJobAfterTheOneBefore) {
  constexpr int kThreads = 3;
  constexpr std::array<int64_t, 5> kTasks = {1, 7, 2, 64, 3};
  ThreadPool pool(kThreads);
  TaskBoard board(kTasks.size(), kThreads);
  for (size_t job = 0; job < kTasks.size(); ++job) board.set_tasks(job, kTasks[job]);
  for (int round = 0; round < 50; ++round) {
    std::array<std::array<int, 64>, kTasks.size()> runs{};
    std::atomic<bool> early = false;
    board.reset();
    pool.run([&](int thread) {
      for (size_t job = 0; job < kTasks.size(); ++job) {
        board.work(job, thread, [&](int64_t task) {
          if (job > 0 && std::ranges::count(runs[job - 1], 1) != kTasks[job - 1]) early = true;
          ++runs[job][task];
        });
      }
    });
    EXPECT_FALSE(early);
    for (size_t job = 0; job < kTasks.size(); ++job) {
      EXPECT_EQ(std::ranges::count(runs[job], 1), kTasks[job]);
    }
  }
}

}  // namespace
}  // namespace edgewise::testing
