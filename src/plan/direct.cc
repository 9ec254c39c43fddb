#include "plan/direct.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/activation.h"
#include "ops/magnitude.h"
#include "ops/product.h"

namespace edgewise {
namespace {

/// Kernels transform no input above 2^64, so the products of those and of these stay finite.
constexpr float kLargestWeight = 0x1p40F;

/// Float functions that jump, or are infinitely steep, at zero or at whole numbers.
bool is_steep(std::string_view op) {
  constexpr auto kSteep =
      std::to_array<std::string_view>({"Acos", "Acosh", "Asin", "Atanh", "Ceil", "Floor", "Log",
                                       "Mod", "Reciprocal", "Rem", "Round", "Sign", "Sqrt"});
  return std::ranges::count(kSteep, op) > 0;
}

bool magnifies_noise(const Graph& graph, const Node& node) {
  if (node.op == "Div") return graph.constant(node.inputs[1]) == nullptr;
  if (node.op == "Pow") {
    const Tensor* exponent = graph.constant(node.inputs[1]);
    return exponent == nullptr || exponent->uniform_value().value_or(0) < 1;
  }
  // Comparisons, indices and casts. A quantizer's model already puts up with a step of error.
  const auto is_discrete = [&](ValueId y) { return !is_float(graph.type(y).dtype); };
  return is_steep(node.op) ||
         (node.op != "Quantize" && std::ranges::any_of(node.outputs, is_discrete));
}

/// After a trained layer, which has a bias with a fraction, no value is exact any more.
bool blurs_its_input(const Graph& graph, const Node& node) {
  if (!weighted::is(node.op)) return false;
  const Tensor* bias = graph.constant(node.inputs[weighted::kBias]);
  // Smaller ones are an epsilon that was folded in.
  constexpr double kLeastFraction = 1e-3;
  return bias != nullptr && !bias->uniform_value() &&
         std::ranges::any_of(bias->floats(), [](double each) {
           return std::abs(each - std::round(each)) > kLeastFraction;
         });
}

bool has_extreme_weights(const Graph& graph, const Node& conv) {
  const Tensor* weights = graph.constant(conv.inputs[weighted::kWeights]);
  return weights != nullptr && weights->dtype() == DType::kFloat32 &&
         !is_below(*weights, kLargestWeight);
}

}  // namespace

std::optional<Graph> with_direct_convolutions(const Graph& graph) {
  std::optional<Graph> marked;
  std::vector<bool> is_sensitive(graph.values.size());
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const bool passes_noise_on =
        is_steep(Activation::fused_in(node.attributes).op) ||
        (node.op != "Quantize" &&
         std::ranges::any_of(node.outputs, [&](ValueId y) -> bool { return is_sensitive[y]; }));
    if (node.op == "Conv" && (passes_noise_on || has_extreme_weights(graph, node))) {
      if (!marked) marked = graph;
      marked->nodes[id].attributes.set(weighted::kDirect, int64_t{1});
    }
    if (!passes_noise_on && !magnifies_noise(graph, node)) continue;
    const size_t first = blurs_its_input(graph, node) ? weighted::kBias : 0;
    for (size_t i = first; i < node.inputs.size(); ++i) is_sensitive[node.inputs[i]] = true;
  }
  return marked;
}

}  // namespace edgewise
