#include "passes/pipeline.h"

#include "graph/interpret.h"
#include "passes/rules.h"

namespace edgewise {
namespace {

using namespace rules;

/// Every pass merges views, since any rule may leave one on top of another.
Pass pass(std::string_view name, std::vector<Rule> list) {
  list.emplace_back(merge_views);
  return {name, [list](Graph graph) { return rewrite(std::move(graph), list); }};
}

Graph merge_attention_inputs(Graph graph) {
  const std::array<Rule, 2> list = {merge_projections(graph), merge_views};
  return rewrite(std::move(graph), list);
}

Graph share_quantizes(Graph graph) {
  const Rule rule = [share = share_repeats()](Rewriter& r, const Node& node) {
    return node.op == "Quantize" || node.op == "Dequantize" ? share(r, node) : std::nullopt;
  };
  return rewrite(std::move(graph), std::array{rule});
}

Graph share_repeated_nodes(Graph graph) {
  graph = rewrite(std::move(graph), std::array{share_repeats()});
  return rewrite(std::move(graph), std::array{share_concat_prefixes()});
}

}  // namespace

Graph compute_halves_in_float32(Graph graph) {
  return rewrite(std::move(graph), std::array{widen_halves()});
}

std::span<const Pass> canonical_passes() {
  static const Pass passes[] = {
      {"widen_halves", compute_halves_in_float32},
      pass("fold_pads", {fold_pad}),
      pass("erase_views", {pointwise_to_linear, upsample_to_view, hoist_elementwise}),
      pass("recognise", {recognise_activation, recognise_layer_norm, recognise_attention}),
      pass("erase_views", {hoist_elementwise}),
      pass("fuse", {fold_affine, fuse_residual, fuse_activation}),
      {"merge_projections", merge_attention_inputs},
      pass("batch_heads", {batch_heads}),
      pass("flatten_volumes", {conv_by_planes, pool_by_planes}),
      pass("expand", {pad_to_concat, linear_to_matmul, transposed_to_conv, unfold_conv}),
      pass("erase_views", {pointwise_to_linear}),
      // Two readers that quantize a value alike would keep its producer from doing that for them.
      {"share_quantizes", share_quantizes},
      pass("unsign_bytes", {unsign_bytes}),
      pass("integers", {compute_in_integers}),
      // Last, because a value with a second reader can no longer be absorbed.
      {"share_repeats", share_repeated_nodes},
  };
  return passes;
}

Graph canonicalize(Graph graph) { return canonicalize_without({}, std::move(graph)); }

Graph canonicalize_without(std::span<const std::string_view> skipped, Graph graph) {
  for (const Pass& pass : canonical_passes()) {
    if (std::ranges::count(skipped, pass.name) > 0) continue;
    graph = pass.run(std::move(graph));
    in_context(fmt::format("internal error in pass '{}'", pass.name), [&] { verify(graph); });
  }
  return graph;
}

}  // namespace edgewise
