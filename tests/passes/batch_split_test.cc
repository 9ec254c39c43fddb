#include "passes/axes.h"

#include <gtest/gtest.h>

#include "support/interpret.h"
#include "support/random_graph.h"

namespace edgewise {
namespace {

/// The size of axis 0 if all inputs have the same, and otherwise 1.
int64_t shared_batch(const Graph& graph) {
  const auto first_size = [&](const Port& input) {
    return graph.shape(input.value).empty() ? Size(1) : graph.shape(input.value)[0];
  };
  const Size batch = first_size(graph.inputs[0]);
  return std::ranges::count(graph.inputs, batch, first_size) == std::ssize(graph.inputs)
             ? int64_t{batch}
             : 1;
}

/// Other random inputs, in which `item` is as in `inputs`.
std::vector<Tensor> with_other_neighbours(const Graph& graph, std::span<const Tensor> inputs,
                                          int64_t item, uint64_t seed) {
  std::vector<Tensor> others = testing::random_inputs(graph, seed);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t bytes = inputs[i].type().bytes() / inputs[i].shape()[0];
    std::copy_n(inputs[i].storage() + item * bytes, bytes,
                others[i].data<std::byte>() + item * bytes);
  }
  return others;
}

TEST(BatchSplit, NoItemsPartDependsOnAnotherItemInRandomGraphs) {
  int split = 0, refused = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const Graph written = testing::random_graph(seed);
    const int64_t batch = shared_batch(written), item = static_cast<int64_t>(seed) % batch;
    if (batch == 1) continue;
    const std::vector<Tensor> inputs = testing::random_inputs(written, seed);
    const std::vector<Tensor> first = interpret(written, inputs);
    const std::vector<Tensor> second =
        interpret(written, with_other_neighbours(written, inputs, item, seed + 1000));
    for (const Graph& graph : {written, testing::optimized(written)}) {
      const std::vector<BatchSplit> splits = split_batch(graph);
      for (size_t i = 0; i < splits.size(); ++i) {
        ++(splits[i].is_possible ? split : refused);
        if (!splits[i].is_possible) continue;
        EXPECT_TRUE(testing::close(batch_part(splits[i], first[i], item),
                                   batch_part(splits[i], second[i], item), 0))
            << "seed " << seed << ", output " << i;
      }
    }
  }
  EXPECT_GT(split, 50);
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace edgewise
