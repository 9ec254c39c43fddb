#include "plan/chains.h"

#include <cmath>
#include <map>

#include "ops/chain.h"
#include "ops/convolution.h"
#include "ops/movement.h"
#include "plan/units.h"

namespace edgewise {
namespace {

double least_time(const Graph& graph, const Node& node, const Backend& backend) {
  double least = HUGE_VAL;
  for (const Candidate& candidate : backend.candidates(lone_request(graph, node))) {
    least = std::min(least, candidate.step.nanoseconds);
  }
  return least;
}

/// The nodes that would make a Chain which ends in `last`, in order; or none.
std::vector<const Node*> chain_ending_in(const Node& last, const Graph& graph,
                                         const std::vector<int>& readers) {
  const auto is_plain = [&](const Node* node, std::string_view op) {
    return node != nullptr && node->op == op && node->inputs.size() <= weighted::kResidual &&
           node->outputs.size() == 1 && graph.type(node->outputs[0]).dtype == DType::kFloat32;
  };
  const auto feeding = [&](const Node& node) {
    return readers[node.inputs[0]] == 1 ? graph.producer(node.inputs[0]) : nullptr;
  };
  const bool is_depthwise =
      is_plain(&last, "Conv") && graph.shape(last.inputs[weighted::kWeights])[2] == 1;
  if (!is_depthwise && !is_plain(&last, "MaxPool")) return {};
  const Shape& image = graph.shape(last.inputs[0]);
  if (image.size() != 4 || element_count(image) == 0) return {};

  const Node* before = feeding(last);
  if (is_plain(before, "Conv")) return {before, &last};
  if (!is_plain(before, "View") || view_of(before->attributes) != Layout::channels_last(image)) {
    return {};
  }
  const Node* linear = feeding(*before);
  const Shape rows{element_count(image) / image[1], image[1]};
  if (!is_plain(linear, "Linear") || graph.shape(linear->outputs[0]) != rows) return {};
  return {linear, before, &last};
}

Node chain_of(const Graph& graph, const std::vector<const Node*>& nodes) {
  const Node &first = *nodes.front(), &last = *nodes.back();
  Node node{"Chain",
            chain::attributes({first.op, first.attributes}, graph.shape(last.inputs[0]),
                              {last.op, last.attributes}),
            first.inputs, last.outputs};
  node.inputs.insert(node.inputs.end(), last.inputs.begin() + 1, last.inputs.end());
  for (const Node* each : nodes) add_new(node.sources, each->sources);
  return node;
}

}  // namespace

std::optional<Graph> with_chains(const Graph& graph, const Backend& backend) {
  const std::vector<int> readers = graph.count_readers();
  std::map<const Node*, std::optional<Node>> replacements;
  for (const Node& last : graph.nodes) {
    const std::vector<const Node*> nodes = chain_ending_in(last, graph, readers);
    if (nodes.empty() || replacements.contains(nodes[0])) continue;
    Node chain = chain_of(graph, nodes);
    const double apart = least_time(graph, *nodes[0], backend) + least_time(graph, last, backend);
    if (least_time(graph, chain, backend) >= apart) continue;
    for (const Node* node : nodes) replacements[node] = std::nullopt;
    replacements[&last] = std::move(chain);
  }
  if (replacements.empty()) return std::nullopt;

  Graph result{graph.values, {}, graph.inputs, graph.outputs};
  for (Value& value : result.values) value.producer = kNoNode;
  for (const Node& node : graph.nodes) {
    const auto replacement = replacements.find(&node);
    if (replacement != replacements.end() && !replacement->second) continue;
    for (const ValueId output : node.outputs) {
      result.values[output].producer = static_cast<NodeId>(result.nodes.size());
    }
    result.nodes.push_back(replacement == replacements.end() ? node : *replacement->second);
  }
  return result;
}

}  // namespace edgewise
