#include "plan/tiling.h"

#include "ops/chain.h"
#include "ops/convolution.h"

namespace edgewise {
namespace {

/// The nodes that would make a Chain which ends in `last`, in order; or none.
std::vector<const Node*> chain_ending_in(const Node& last, const Graph& graph,
                                         const std::vector<int>& readers) {
  const auto is_plain = [&](const Node* node, OpKind op) {
    return node != nullptr && node->op == op && node->inputs.size() <= weighted::kResidual &&
           node->outputs.size() == 1 && graph.type(node->outputs[0]).dtype == DType::kFloat32;
  };
  const auto feeding = [&](const Node& node) {
    return readers[node.inputs[0]] == 1 ? graph.producer(node.inputs[0]) : nullptr;
  };
  // A ring holds a few rows of a few channels, so `last` must read no further than that.
  if (!is_plain(&last, Op::kConv) && !is_plain(&last, Op::kMaxPool)) return {};
  if (!graph.regions(last)[0][1].is_pointwise()) return {};
  const Shape& image = graph.shape(last.inputs[0]);
  if (image.size() != 4 || element_count(image) == 0) return {};

  const Node* before = feeding(last);
  if (is_plain(before, Op::kConv)) return {before, &last};
  if (!is_plain(before, Op::kView) || view_of(before->op) != Layout::channels_last(image)) {
    return {};
  }
  const Node* linear = feeding(*before);
  const Shape rows{element_count(image) / image[1], image[1]};
  if (!is_plain(linear, Op::kLinear) || graph.shape(linear->outputs[0]) != rows) return {};
  return {linear, before, &last};
}

Node chain_of(const Graph& graph, const std::vector<const Node*>& nodes) {
  const Node &first = *nodes.front(), &last = *nodes.back();
  Node node{ops::Chain{first.op, last.op, Shape(graph.shape(last.inputs[0]).from(2))}, first.inputs,
            last.outputs};
  node.inputs.insert(node.inputs.end(), last.inputs.begin() + 1, last.inputs.end());
  for (const Node* each : nodes) add_new(node.sources, each->sources);
  node.half_hazard = first.half_hazard;  // Only that multiplies in 16 bits.
  return node;
}

}  // namespace

std::optional<Graph> with_chains(const Graph& graph, const Backend& backend) {
  const std::vector<int> readers = graph.count_readers();
  const auto time = [&](const Node& node) {
    return least_time(graph, node, backend).value_or(HUGE_VAL);
  };
  std::map<const Node*, std::optional<Node>> replacements;
  for (const Node& last : graph.nodes) {
    const std::vector<const Node*> nodes = chain_ending_in(last, graph, readers);
    if (nodes.empty() || replacements.contains(nodes[0])) continue;
    Node chain = chain_of(graph, nodes);
    if (time(chain) >= time(*nodes[0]) + time(last)) continue;
    for (const Node* node : nodes) replacements[node] = std::nullopt;
    replacements[&last] = std::move(chain);
  }
  if (replacements.empty()) return std::nullopt;

  Graph result = graph.without_nodes();
  for (const Node& node : graph.nodes) {
    const auto replacement = replacements.find(&node);
    if (replacement == replacements.end()) {
      result.adopt(node);
    } else if (replacement->second) {
      result.adopt(*replacement->second);
    }
  }
  return result;
}

}  // namespace edgewise
