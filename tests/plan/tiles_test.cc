#include "ops/pool.h"
#include "support/networks.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

/// Prices tiled steps at half, so that they are chosen wherever tensors outgrow `cache_bytes`.
class TileLover final : public Backend {
 public:
  TileLover(const Backend& real, int64_t cache_bytes) : real_(real), cache_bytes_(cache_bytes) {}

  Target target() const override { return real_.target(); }
  int64_t cache_bytes() const override { return cache_bytes_; }
  std::vector<Candidate> candidates(const Request& request) const override {
    return real_.candidates(request);
  }
  std::optional<double> estimate(const Step& step) const override {
    const std::optional<double> time = real_.estimate(step);
    return time && step.tiles > 1 ? *time / static_cast<double>(2 * step.tiles) : time;
  }
  std::unique_ptr<Job> bind(const Step& step, int threads) const override {
    return real_.bind(step, threads);
  }

 private:
  const Backend& real_;
  int64_t cache_bytes_;
};

bool is_tiled(const Program& program) {
  return std::ranges::any_of(program.steps, &Step::joins_previous);
}

/// Returns the tiled program, having checked that it gives the same bits as the whole one.
Program tiled(const Graph& graph, uint64_t seed) {
  const Backend& backend = runnable_backends()[seed % runnable_backends().size()];
  const PlanOptions options{.reprice = seed % 2 == 0 ? nullptr : random_prices(seed)};
  const auto plan = [&](int64_t cache_bytes) {
    return with_packed_weights(make_plan(graph, TileLover(backend, cache_bytes), options));
  };
  Program program = plan(seed % 4 < 2 ? 256 : 2048);
  if (!is_tiled(program)) return program;
  const std::vector<Tensor> inputs = random_inputs(graph, seed);
  const std::vector<Tensor> whole = execute(plan(INT64_MAX), backend, inputs);
  for (const int threads : {1, 3}) {
    EXPECT_TRUE(execute(program, backend, inputs, threads) == whole) << "seed " << seed << '\n'
                                                                     << listing(program);
  }
  return program;
}

TEST(Tiles, LeaveTheResultsOfRandomGraphsUnchanged) {
  int with_tiles = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const Graph graph = random_graph(seed);
    if (is_tiled(tiled(seed % 5 == 0 ? graph : optimized(graph), seed))) ++with_tiles;
  }
  EXPECT_GE(with_tiles, 40);
}

TEST(Tiles, TakeABatchThroughANetworkWithoutStoringItWhole) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const Graph graph = residual_network(seed, 8 + seed);
    const Program program = tiled(graph, seed);
    EXPECT_GT(program.tile_bytes, 0) << listing(program);
    EXPECT_LT(program.arena_bytes,
              make_plan(graph, TileLover(portable_backend(), INT64_MAX)).program.arena_bytes);
  }
}

TEST(Tiles, LeaveIndicesIntoTheWholeBatchAlone) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.activate(graph.add_input("x", {DType::kFloat32, {16, 4, 8, 8}}), {Op::kAbs});
  const ValueId y = b.add(ops::Pool{Op::kArgMaxPool, {2, 2}}, {b.activate(x, {Op::kTanh})});
  graph.outputs = {{"y", y}};
  EXPECT_TRUE(is_tiled(tiled(graph, 0)));
}

TEST(Tiles, AreLeftOutOfAPlanAsWritten) {
  const Graph graph = residual_network(1, 16);
  const TileLover backend(portable_backend(), 256);
  EXPECT_TRUE(is_tiled(make_plan(graph, backend).program));
  EXPECT_FALSE(is_tiled(make_plan(graph, backend, {.as_written = true}).program));
}

TEST(Tiles, KeepThePlanOfAHugeBatchAsShortAsThatOfOne) {
  const Program huge = make_plan(residual_network(1, 1 << 14), portable_backend()).program;
  EXPECT_TRUE(is_tiled(huge)) << listing(huge);
  EXPECT_LE(huge.steps.size(),
            make_plan(residual_network(1), portable_backend()).program.steps.size() + 1);
}

}  // namespace
}  // namespace edgewise::testing
