#include "plan/units.h"

#include "ops/chain.h"
#include "ops/convolution.h"
#include "ops/finite.h"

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
double zeros_after(const Op& op, size_t inputs) {
  const Activation activation = op == Op::kClip ? op.get<Activation>() : op.activation();
  if (activation.kind != Op::kClip || activation.alpha != 0) return 0;
  return op == Op::kAdd || inputs > weighted::kResidual ? kAfterResidual : kAfterRelu;
}

double zeros_in(const Graph& graph, ValueId value, int nodes_left) {
  const Node* node = graph.producer(value);
  if (node == nullptr || nodes_left == 0) return 0;
  const auto in_input = [&] { return zeros_in(graph, node->inputs[0], nodes_left - 1); };
  if (node->op.is(Op::kView, Op::kConcat)) return in_input();
  if (node->op == Op::kMaxPool) return kLeftByPool * in_input();
  const auto* chain = node->op.as<ops::Chain>();
  if (chain == nullptr) return zeros_after(node->op, node->inputs.size());
  return chain->second == Op::kMaxPool ? kLeftByPool * zeros_after(chain->first, 1)
                                       : zeros_after(chain->second, 1);
}

}  // namespace

double skippable_zeros(const Graph& graph, const Node& node) {
  if (!node.op.is(Op::kLinear, Op::kConv)) return 0;
  const Tensor* weights = graph.constant(node.inputs[weighted::kWeights]);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->count() == 0) return 0;
  const double zeros = zeros_in(graph, node.inputs[weighted::kInput], kFarthest);
  return zeros > 0 && is_finite(*weights) ? zeros : 0;
}

}  // namespace edgewise
