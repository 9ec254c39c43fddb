#include "plan/precision.h"

#include "ops/convolution.h"
#include "ops/elements.h"
#include "ops/rows.h"

namespace edgewise {
namespace {

/// Kernels transform no input above 2^64, so the products of those and of these stay finite.
constexpr float kLargestWeight = 0x1p40F;

bool magnifies_noise(const Graph& graph, const Node& node) {
  // A usual epsilon bounds a normalization's gain at a few hundred.
  if (node.op == Op::kLayerNorm) return node.op.get<ops::LayerNorm>().epsilon < 1e-7;
  if (node.op == Op::kDiv) return graph.constant(node.inputs[1]) == nullptr;
  if (node.op == Op::kPow) {
    const Tensor* exponent = graph.constant(node.inputs[1]);
    return exponent == nullptr || exponent->uniform_value().value_or(0) < 1;
  }
  // Comparisons, indices and casts. A quantizer's model already puts up with a step of error.
  const auto is_discrete = [&](ValueId y) { return !is_float(graph.type(y).dtype); };
  return node.op.has(kSteep) ||
         (node.op != Op::kQuantize && std::ranges::any_of(node.outputs, is_discrete));
}

/// After a trained layer, which has a bias with a fraction, no value is exact any more.
bool blurs_its_input(const Graph& graph, const Node& node) {
  if (!node.op.as<ops::Convolution>()) return false;
  const Tensor* bias = graph.constant(node.inputs[weighted::kBias]);
  // Smaller ones are an epsilon that was folded in.
  constexpr double kLeastFraction = 1e-3;
  return bias != nullptr && !bias->uniform_value() &&
         std::ranges::any_of(bias->floats(), [](double each) {
           return std::abs(each - std::round(each)) > kLeastFraction;
         });
}

/// Such a filter has exact zeros wherever its own few channels do, which a kernel would not notice
/// among the others.
bool has_narrow_filter(const Tensor& weights) {
  const int64_t inputs = weights.shape()[2], taps = element_count(weights.shape().from(3));
  const auto is_used = [&](int64_t kernel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (weights.get(kernel * taps + tap) != 0) return true;
    }
    return false;
  };
  const int64_t few = std::min<int64_t>(inputs / 2, 8);
  for (int64_t first = 0; first * taps < weights.count(); first += inputs) {
    int64_t used = 0;
    for (int64_t i = 0; i < inputs && used <= few; ++i) used += int64_t{is_used(first + i)};
    if (used > 0 && used <= few) return true;
  }
  return false;
}

bool may_be_transformed(const Graph& graph, const Node& node) {
  if (node.op != Op::kConv) return false;
  const Shape& w = graph.shape(node.inputs[weighted::kWeights]);
  return w[0] == 1 && std::ranges::all_of(weighted::window(node.op, w),
                                          [](const Slide& slide) { return slide.stride == 1; });
}

bool has_unfit_weights(const Graph& graph, const Node& conv) {
  const Tensor* weights = graph.constant(conv.inputs[weighted::kWeights]);
  return weights != nullptr && weights->dtype() == DType::kFloat32 &&
         (!is_below(*weights, kLargestWeight) || has_narrow_filter(*weights));
}

/// What the readers of a value need of it.
enum class Need : uint8_t { kNothing, kFlatness, kExactness };

Need need_of_result(const Node& node, const std::vector<Need>& needs) {
  if (has_trait(node.op.activation().kind, kSteep)) return Need::kExactness;
  Need need = Need::kNothing;
  for (const ValueId y : node.outputs) need = std::max(need, needs[y]);
  return node.op == Op::kQuantize ? Need::kNothing : need;
}

}  // namespace

std::optional<Graph> with_direct_convolutions(const Graph& graph, bool outputs_are_read) {
  std::optional<Graph> marked;
  std::vector<Need> needs(graph.values.size());
  for (const Port& output : graph.outputs) {
    if (outputs_are_read) needs[output.value] = Need::kExactness;
  }
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    Need need = need_of_result(node, needs);
    if (may_be_transformed(graph, node)) {
      const Need own = has_unfit_weights(graph, node) ? Need::kExactness : need;
      if (own != Need::kNothing) {
        if (!marked) marked = graph;
        auto conv = node.op.get<ops::Convolution>();
        (own == Need::kExactness ? conv.direct : conv.keeps_flat) = true;
        marked->nodes[id].op = conv;
      }
    }
    if (magnifies_noise(graph, node)) need = Need::kExactness;
    if (node.op == Op::kLayerNorm) need = std::max(need, Need::kFlatness);
    if (need == Need::kNothing) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      // Flatness outlasts a trained layer, though exact values do not.
      const bool is_blurred = i == weighted::kInput && blurs_its_input(graph, node);
      Need& all = needs[node.inputs[i]];
      if (!is_blurred || need == Need::kFlatness) all = std::max(all, need);
    }
  }
  return marked;
}

}  // namespace edgewise
