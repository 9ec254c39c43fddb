#include "export/htp/forms.h"
#include "export/htp/rewrites.h"
#include "graph/interpret.h"
#include "legalize/rules.h"
#include "ops/convolution.h"

namespace edgewise::htp {
namespace {

using namespace rules;

Graph apply(Graph graph, std::vector<Rule> list) {
  list.emplace_back(merge_views);
  graph = rewrite(std::move(graph), list);
  in_context("internal error in a rewrite for the HTP", [&] { verify(graph); });
  return graph;
}

/// A strided one stays as it is, since the HTP would copy the pixels that it reads.
Result dense_pointwise_to_linear(Rewriter& r, const Node& node) {
  if (node.op != Op::kConv) return std::nullopt;
  const bool is_dense =
      std::ranges::equal(r.shape(node.inputs[0]).from(2), r.shape(node.outputs[0]).from(2));
  return is_dense ? pointwise_to_linear(r, node) : std::nullopt;
}

Result fuse_clip(Rewriter& r, const Node& node) {
  return node.op == Op::kClip ? fuse_activation(r, node) : std::nullopt;
}

bool is_quantized(const Graph& graph) {
  return std::ranges::count(graph.nodes, Op::kDequantize, &Node::op) > 0;
}

void check_nodes(const Graph& graph, const Accelerator& htp) {
  constexpr int kMostListed = 8;
  std::string list;
  int count = 0;
  const auto add = [&](const std::string& line) {
    if (++count <= kMostListed) list += "\n  " + line;
  };
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      if (graph.type(port.value).rank() <= htp.max_rank) continue;
      add(fmt::format("'{}' has more than {} axes", port.name, htp.max_rank));
    }
  }
  for (const Node& node : graph.nodes) {
    if (const std::optional<std::string> reason = refusal(graph, node)) {
      add(fmt::format("node '{}' ({}): {}", std::string(node.name()), node.op.name(), *reason));
    }
  }
  if (count > kMostListed) list += fmt::format("\n  and {} more", count - kMostListed);
  require(count == 0,
          "it cannot run wholly on the HTP. Change these parts, or cut them off the model:{}",
          list);
}

}  // namespace

Graph prepare(Graph graph) {
  const Rule integers = expand_integers(graph);
  graph = apply(std::move(graph), {integers});
  graph = apply(std::move(graph), {fold_pad});
  graph = apply(std::move(graph), {dense_pointwise_to_linear, hoist_elementwise});
  graph =
      apply(std::move(graph), {recognise_activation, recognise_layer_norm, recognise_attention});
  graph = apply(std::move(graph), {hoist_elementwise});
  graph = apply(std::move(graph), {fold_affine, fuse_clip});
  graph = apply(std::move(graph), {batch_heads});
  graph = apply(std::move(graph), {linear_to_matmul});
  return apply(std::move(graph), {unfuse(true)});
}

void check_supported(const Graph& prepared, const Soc& soc) {
  check_nodes(apply(prepared, {expand(soc.target, false)}), soc.target);
}

Spelling spell(const Graph& prepared, const Soc& soc, const Choices& choices,
               std::span<const Quantization> grids) {
  const Accelerator& htp = soc.target;
  Spelling spelling;
  Graph graph = apply(prepared, {unfuse(false)});
  graph = apply(std::move(graph), {expand(htp, choices.split_heads)});
  graph = apply(std::move(graph), {hoist_elementwise});
  // In a float graph, the scale of attention joins the weights that make its queries.
  const bool has_scales = is_quantized(graph);
  graph = apply(std::move(graph), {has_scales ? pair_quantizers : fold_affine});
  graph = apply(std::move(graph), {view_to_resize});
  graph = apply(std::move(graph), {share_repeats()});
  if (has_scales) graph = settle_quantization(graph, grids, spelling.float_layers);
  check_nodes(graph, htp);
  if (choices.pad_channels) graph = pad_channels(graph, htp.channel_multiple);

  ChosenForms chosen = choose_forms(graph, htp, choices.linear);
  spelling.model = onnx::to_model(graph, {htp.max_rank, true, std::move(chosen.forms)});
  spelling.seconds = htp.costs.call_seconds + chosen.seconds;
  spelling.transposes = chosen.transposes;
  return spelling;
}

std::string to_onnx(const Graph& graph, const Soc& soc) {
  return onnx::write_model(spell(prepare(graph), soc).model);
}

}  // namespace edgewise::htp
