#include "passes/axes.h"

#include "formats/data/file_testing.h"
#include "support/graph_test.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

constexpr TensorLayout kNhwc = TensorLayout::kNhwc;

Tensor channels_last(const Tensor& x) {
  const Dims order = channels_last_order(x.type().rank());
  return x.view(permuted(x.shape(), order), Layout::transpose(x.shape(), order));
}

using PortLayouts = GraphTest;

TEST_F(PortLayouts, MoveTheChannelsOfTheNamedPortsOnly) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const Graph model = random_graph(seed);
    std::vector<Tensor> inputs = random_inputs(model, seed);
    std::vector<Tensor> expected = interpret(model, inputs);
    const bool is_image = expected[0].type().rank() >= 3;
    const Graph moved =
        with_port_layouts(model, {{"x", kNhwc}}, {{"y", is_image ? kNhwc : TensorLayout::kNchw}});
    verify(moved);
    inputs[0] = channels_last(inputs[0]);
    if (is_image) expected[0] = channels_last(expected[0]);
    EXPECT_TRUE(all_close(interpret(moved, inputs), expected, 0)) << "seed " << seed;
  }
}

TEST_F(PortLayouts, LeaveNoCopyInThePlan) {
  graph.outputs = {{"y", conv(relu(conv(input({1, 16, 9, 9}), 24, 1)), 16, 3)}};
  const Graph moved = optimized(with_port_layouts(graph, {{"x0", kNhwc}}, {{"y", kNhwc}}));
  for (const Backend& backend : runnable_backends()) {
    EXPECT_EQ(count_copies(make_plan(optimized(graph), backend).program), 2);
    const Plan plan = make_plan(moved, backend);
    EXPECT_EQ(count_copies(plan.program), 0) << listing(plan.program);
    EXPECT_TRUE(computes(plan, backend, moved));
  }
}

TEST_F(PortLayouts, AreRefusedForUnknownNamesAndForMatrices) {
  graph.outputs = {{"y", relu(input({4, 4}))}};
  EXPECT_TRUE(is_refused("'y', which is not an input; the model has 'x0'", [&] {
    with_port_layouts(graph, {{"y", kNhwc}}, {});
  }));
  EXPECT_TRUE(is_refused("output 'y' has the shape [4,4]", [&] {
    with_port_layouts(graph, {}, {{"y", kNhwc}});
  }));
}

}  // namespace
}  // namespace edgewise::testing
