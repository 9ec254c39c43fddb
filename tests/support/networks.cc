#include "support/networks.h"

#include <cmath>

#include "graph/builder.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "support/dice.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

struct Network {
  Network(uint64_t seed, const Shape& shape)
      : dice(seed), x(graph.add_input("x", {DType::kFloat32, shape})) {}

  ValueId weights(const Shape& shape, int64_t terms) {
    const ValueId values = b.constant(random_tensor({DType::kFloat32, shape}, dice.seed()));
    return b.with_scalar(Op::kDiv, values, std::sqrt(terms));
  }

  ValueId conv(ValueId input, int64_t outputs, int64_t size, int64_t groups = 1) {
    const int64_t inputs = b.shape(input)[1] / groups;
    b.set_sources({fmt::format("conv{}", graph.nodes.size())});
    const ValueId w = weights({groups, outputs / groups, inputs, size, size}, inputs * size * size);
    return b.add(ops::Convolution{Op::kConv, {.pads = Sizes(4, size / 2)}},
                 {input, w, weights({outputs}, 1)});
  }

  ValueId relu(ValueId input) { return b.activate(input, {Op::kClip, 0, HUGE_VAL}); }

  Graph finish(ValueId y) {
    graph.outputs = {{"y", y}};
    return optimized(without_dead_code(graph));
  }

  Dice dice;
  Graph graph;
  Builder b{graph};
  ValueId x;
};

}  // namespace

Graph residual_network(uint64_t seed, int64_t batch) {
  Network n(seed, {batch, 3, 6, 6});
  ValueId x = n.relu(n.conv(n.x, n.dice.pick({4, 8}), 3));
  for (int64_t blocks = n.dice.between(2, 4); blocks > 0; --blocks) {
    const int64_t channels = n.b.shape(x)[1], wide = channels * n.dice.between(1, 3);
    ValueId y = n.relu(n.conv(x, wide, 1));
    y = n.relu(n.dice.one_in(3) ? n.conv(y, channels, 3) : n.conv(y, wide, 3, wide));
    x = n.b.add(Op::kAdd, {n.conv(y, channels, 1), x});
    if (n.b.shape(x)[2] > 3 && n.dice.one_in(2)) {
      x = n.b.add(ops::Pool{Op::kMaxPool, {2, 2}, {.strides = {2, 2}}}, {x});
    }
  }
  const Shape shape = n.b.shape(x);
  const ValueId planes = n.b.reshape(x, {batch * shape[1], shape[2] * shape[3]});
  const ValueId means = n.b.reshape(n.b.add(Op::kReduceMean, {planes}), {batch, shape[1]});
  return n.finish(n.b.add(Op::kSoftmax, {means}));
}

Graph mobile_network(uint64_t seed) {
  Network n(seed, {1 + static_cast<int64_t>(seed % 2), 3, 13, 14});
  ValueId x = n.relu(n.conv(n.x, 8, 3));
  if (n.dice.one_in(2)) {
    x = n.b.add(ops::Pool{Op::kMaxPool, {3, 3}, {.strides = {2, 1}, .pads = Sizes(4, 1)}}, {x});
  }
  if (n.dice.one_in(2)) x = n.relu(n.conv(x, 8, 1));
  for (int64_t blocks = n.dice.between(1, 3); blocks > 0; --blocks) {
    const int64_t wide = n.dice.between(8, 40);
    const ValueId expanded = n.relu(n.conv(x, wide, 1));
    const ValueId y = n.conv(n.relu(n.conv(expanded, wide, n.dice.pick({3, 5}), wide)), 8, 1);
    x = n.dice.one_in(2) ? n.b.add(Op::kAdd, {y, x}) : y;
  }
  return n.finish(x);
}

Graph wide_convolution() {
  Network n(1, {1, 32, 12, 12});
  return n.finish(n.conv(n.x, 32, 3));
}

}  // namespace edgewise::testing
