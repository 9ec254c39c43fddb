#include "legalize/kernels.h"

#include "legalize/rules.h"

namespace edgewise {
namespace {

using namespace rules;

Graph merge_attention_inputs(Graph graph) {
  const std::array<Rule, 2> list = {merge_projections(graph), merge_views};
  return rewrite(std::move(graph), list);
}

Graph share_quantizes(Graph graph) {
  const Rule rule = [share = share_repeats()](Rewriter& r, const Node& node) {
    return node.op.is(Op::kQuantize, Op::kDequantize) ? share(r, node) : std::nullopt;
  };
  return rewrite(std::move(graph), std::array{rule});
}

}  // namespace

std::span<const Pass> kernel_passes() {
  static const Pass passes[] = {
      {"merge_projections", merge_attention_inputs},
      // Heads whose projections are one now.
      Pass::of("batch_heads", {batch_heads}),
      Pass::of("flatten_volumes", {conv_by_planes, pool_by_planes}),
      Pass::of("expand", {pad_to_concat, linear_to_matmul, transposed_to_conv, unfold_conv}),
      Pass::of("erase_views", {pointwise_to_linear}),
      // Two readers that quantize a value alike would keep its producer from doing that for them.
      {"share_quantizes", share_quantizes},
      Pass::of("int8_to_uint8", {int8_to_uint8}),
      Pass::of("integers", {absorb_computed_factors, compute_in_integers}),
      // Last, because a value with a second reader can no longer be absorbed.
      {"share_repeats", share_repeated_nodes},
  };
  return passes;
}

}  // namespace edgewise
