#include "plan/zeros.h"

#include "ops/activation.h"
#include "ops/chain.h"
#include "ops/magnitude.h"
#include "ops/convolution.h"

namespace edgewise {
namespace {

/// Trained networks tend to have more zeros than these.
constexpr double kAfterRelu = 0.5;
/// What a residual adds is rarely negative, and the largest of a window is rarely zero.
constexpr double kAfterResidual = 0.3;
constexpr double kLeftByPool = 0.5;
/// How many nodes it looks back through.
constexpr int kFarthest = 4;

/// What a Clip leaves, or a fused activation.
double zeros_after(std::string_view op, const Attributes& attributes, size_t inputs) {
  const Activation activation =
      op == "Clip" ? Activation::of(op, attributes) : Activation::fused_in(attributes);
  if (activation.op != "Clip" || activation.alpha != 0) return 0;
  return op == "Add" || inputs > weighted::kResidual ? kAfterResidual : kAfterRelu;
}

double zeros_after_chain(const Graph& graph, const Node& node) {
  std::vector<TensorType> types;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) types.push_back(graph.type(input));
  const auto [first, second] = chain::links({node.attributes, types});
  const auto after = [](const chain::Link& link) {
    return zeros_after(link.op, link.attributes, link.inputs.size());
  };
  return second.op == "MaxPool" ? kLeftByPool * after(first) : after(second);
}

double zeros_in(const Graph& graph, ValueId value, int nodes_left) {
  const Node* node = graph.producer(value);
  if (node == nullptr || nodes_left == 0) return 0;
  const auto in_input = [&] { return zeros_in(graph, node->inputs[0], nodes_left - 1); };
  if (node->op == "View" || node->op == "Concat") return in_input();
  if (node->op == "MaxPool") return kLeftByPool * in_input();
  if (node->op == "Chain") return zeros_after_chain(graph, *node);
  return zeros_after(node->op, node->attributes, node->inputs.size());
}

}  // namespace

double skippable_zeros(const Graph& graph, const Node& node) {
  if (node.op != "Linear" && node.op != "Conv") return 0;
  const Tensor* weights = graph.constant(node.inputs[weighted::kWeights]);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->count() == 0) return 0;
  const double zeros = zeros_in(graph, node.inputs[weighted::kInput], kFarthest);
  return zeros > 0 && is_finite(*weights) ? zeros : 0;
}

}  // namespace edgewise
