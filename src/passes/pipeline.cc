#include "passes/pipeline.h"

#include "passes/rules.h"

namespace edgewise {

Pass Pass::of(std::string_view name, std::vector<Rule> rules) {
  rules.emplace_back(rules::merge_views);
  // A rule may remember what it has seen, so each run gets its own copy.
  return {name, [rules](Graph graph) { return rewrite(std::move(graph), std::vector(rules)); }};
}

Graph run_passes(Graph graph, std::span<const Pass> passes) {
  for (const Pass& pass : passes) {
    graph = pass.run(std::move(graph));
    in_context<SystemError>(fmt::format("internal error in pass '{}'", pass.name),
                            [&] { verify(graph); });
  }
  return graph;
}

std::span<const Pass> canonical_passes() {
  using namespace rules;
  static const Pass passes[] = {
      Pass::of("fold_pads", {fold_pad}),
      Pass::of("erase_views", {pointwise_to_linear, upsample_to_view, hoist_elementwise}),
      Pass::of("recognise", {recognise_activation, recognise_layer_norm, recognise_attention}),
      Pass::of("erase_views", {hoist_elementwise}),
      Pass::of("fuse", {fold_affine, fuse_residual, fuse_activation}),
      Pass::of("batch_heads", {batch_heads}),
  };
  return passes;
}

}  // namespace edgewise
