#include "legalize/decoder/decoder.h"

#include "graph/substitute.h"
#include "legalize/decoder/rules.h"
#include "legalize/kernels.h"
#include "ops/cache.h"

namespace edgewise::decoder {
namespace {

Pass pass_of(std::string_view name, Rule (*make)(const Graph&)) {
  return {name, [=](Graph graph) {
            const Pass pass = Pass::of(name, {make(graph)});
            return pass.run(std::move(graph));
          }};
}

/// Each layer may spell out the same mask and the same angles, with numbers of its own.
Graph share_all(Graph graph) {
  std::vector<ValueId> numbers;
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) {
      const Tensor* x = graph.constant(input);
      if (x == nullptr || !x->uniform_value()) continue;
      const auto same = std::ranges::find_if(numbers, [&](ValueId known) {
        return graph.type(known) == x->type() &&
               graph.constant(known)->view({}, Layout()) == x->view({}, Layout());
      });
      input = same != numbers.end() ? *same : numbers.emplace_back(input);
    }
  }
  return rewrite(std::move(graph), std::array{rules::share_repeats()});
}

Pass share() { return {"share_repeats", share_all}; }

}  // namespace

Graph canonicalize(Graph imported) {
  const std::array passes = {Pass{"cache", with_cache}, share()};
  return edgewise::canonicalize(
      run_passes(widen_16_bit_floats(std::move(imported), HalfCasts::kSkipped), passes));
}

Graph recognise(Graph canonical) {
  const std::array passes = {Pass::of("rms_norm", {recognise_rms_norm}),
                             Pass::of("erase_views", {rules::hoist_elementwise}),
                             Pass::of("fuse", {rules::fold_affine}),
                             share(),
                             pass_of("cached_attention", attend_in_cache),
                             pass_of("rotary", recognise_rotary),
                             pass_of("embeddings", tie_embeddings)};
  return run_passes(std::move(canonical), passes);
}

Graph with_block_kernels(Graph graph) {
  const std::array passes = {
      Pass::of("read_blocks", {read_blocks}), Pass::of("fold_blocks", {fold_blocks}), share(),
      Pass::of("gates", {fuse_gate}), pass_of("merge_block_linears", merge_block_linears)};
  return run_passes(run_passes(std::move(graph), passes), kernel_passes());
}

Graph finish(Graph recognised) {
  const std::array passes = {Pass{"last_rows", with_last_rows}, Pass::of("merge_views", {})};
  Graph graph = with_block_kernels(run_passes(std::move(recognised), passes));
  if (std::ranges::any_of(graph.nodes,
                          [](const Node& node) { return node.op == Op::kBlockLinear; })) {
    graph.values[graph.inputs[kCache].value].type.dtype = DType::kFloat16;
  }
  return graph;
}

int64_t steady_context(const Graph& graph, int64_t limit) {
  const std::vector<bool> depends = depends_on_tokens(graph);
  for (const Node& node : graph.nodes) {
    const ValueId x = node.outputs[0];
    if (depends[x] || graph.type(x).dtype != DType::kBool || graph.type(x).count() != 1) continue;
    Graph part = graph;
    part.outputs = {{"condition", x}};
    part = without_dead_code(part);
    const auto holds = [&](int64_t tokens, int64_t past) {
      const int64_t pages = ceil_div(past + tokens, kPageTokens);
      const Graph fixed = at_sizes(part, Dimensions<int64_t>{tokens, past, 1, pages}.symbols());
      const Tensor* value = fixed.constant(fixed.outputs[0].value);
      return value != nullptr && value->get_int(0) != 0;
    };
    const bool at_first = holds(1, 0);
    if (holds(1, limit - 1) == at_first) continue;
    int64_t same = 0, changed = limit - 1;
    while (changed - same > 1) {
      const int64_t middle = (same + changed) / 2;
      (holds(1, middle) == at_first ? same : changed) = middle;
    }
    // A condition on the past alone is the same for a token whatever follows it.
    if (holds(2, same) != at_first) limit = changed;
  }
  return limit;
}

bool hides_later_tokens(const Graph& graph) {
  const Graph fixed = at_sizes(graph, Dimensions<int64_t>{2, 1, 1, 1}.symbols());
  return std::ranges::none_of(fixed.nodes, [&](const Node& node) {
    if (node.op != Op::kCachedAttention) return node.op == Op::kReadCache;
    const Tensor* spans = fixed.constant(node.inputs[cached::kSpans]);
    return spans == nullptr || spans->dense().data<KeySpan>()->end > 2;
  });
}

}  // namespace edgewise::decoder
