// What the advice for all targets shares.
#include <set>

#include "export/advice/advice.h"

namespace edgewise::advice {
namespace {

/// Below this share of a run, a cost model says nothing.
constexpr double kLeastShare = 0.002;

bool is_graver(const Finding& a, const Finding& b) {
  return std::pair(a.effect, -a.cost_ms.value_or(0)) < std::pair(b.effect, -b.cost_ms.value_or(0));
}

/// Whether the channels of `y` are those of an output: no layer lies between.
bool reaches_output(const Graph& graph, ValueId y) {
  std::vector<bool> reached(graph.values.size());
  reached[y] = true;
  for (size_t i = graph.values[y].producer + 1; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.op.macs(graph.types(node.inputs)) > 0 ||
        std::ranges::none_of(node.inputs, [&](ValueId x) { return reached[x]; })) {
      continue;
    }
    for (const ValueId result : node.outputs) reached[result] = true;
  }
  return std::ranges::any_of(graph.outputs, [&](const Port& port) { return reached[port.value]; });
}

}  // namespace

void add_odd_channels(const Graph& graph, const Node& node, int64_t multiple, double ms,
                      std::string source, Advice& advice) {
  if (node.op.as<ops::Convolution>() == nullptr && node.op.as<ops::QConvolution>() == nullptr)
    return;
  const Shape& w = graph.shape(node.inputs[weighted::kWeights]);
  const bool depthwise = w[1] == 1 && w[2] == 1;
  const int64_t channels = depthwise ? w[0] : w[1], padded = round_up(channels, multiple);
  if (channels == padded || reaches_output(graph, node.outputs[0])) return;
  const int64_t fewer = padded - multiple;
  Check{"channels", std::move(source), Remedy::kRetrain}.report(
      advice, node.sources,
      fmt::format("{} channels{} cost as much as {}, the next multiple of {}.", channels,
                  w[0] > 1 && !depthwise ? " in a group" : "", padded, multiple),
      fmt::format("Use all {}{}.", padded, fewer > 0 ? fmt::format(", or only {}", fewer) : ""),
      ms * static_cast<double>(padded - channels) / static_cast<double>(padded));
}

bool is_transcendental(const Op& op) {
  using enum OpKind;
  return op.is(kElu, kGelu, kGeluTanh, kMish, kSigmoid, kSilu, kSoftplus, kTanh);
}

void rank(Advice& advice) {
  std::ranges::stable_sort(advice.findings, is_graver);
  std::vector<Finding> joined;
  for (Finding& finding : advice.findings) {
    const auto same = std::ranges::find_if(joined, [&](const Finding& other) {
      return other.reason == finding.reason && other.cure == finding.cure;
    });
    if (same == joined.end()) {
      joined.push_back(std::move(finding));
      continue;
    }
    same->nodes.insert(same->nodes.end(), finding.nodes.begin(), finding.nodes.end());
    if (finding.cost_ms) same->cost_ms = same->cost_ms.value_or(0) + *finding.cost_ms;
  }
  for (Finding& finding : joined) {
    std::set<std::string> seen;
    std::erase_if(finding.nodes,
                  [&](const std::string& name) { return !seen.insert(name).second; });
  }
  std::erase_if(joined, [&](const Finding& finding) {
    return finding.effect == Finding::Effect::kSlowRun && finding.cost_ms &&
           *finding.cost_ms <= kLeastShare * advice.estimated_ms;
  });
  std::ranges::stable_sort(joined, is_graver);
  advice.findings = std::move(joined);
}

}  // namespace edgewise::advice
