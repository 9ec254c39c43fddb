#include "quantize/assemble.h"

#include <cmath>

#include "quantize/graph_copy.h"
#include "quantize/ranges.h"

namespace edgewise::quant {
namespace {

ValueId add_quantized_constant(Graph& graph, Tensor values, Floats scales, int bits) {
  const ValueId id = graph.add_constant(std::move(values));
  // The scales of weights run over groups and outputs together.
  const int64_t axis = graph.type(id).rank() == 1 ? 0 : 1;
  Ints zero_points(scales.size());
  graph.values[id].quantization = {std::move(scales), std::move(zero_points), axis, bits};
  return id;
}

/// The bias on the grid of the layer's integer sums, or in float if that cannot hold it.
ValueId add_bias(Graph& graph, const RoundedLayer& layer, float input_scale) {
  const Tensor bias = layer.bias.copy();
  Floats scales;
  for (float& value : std::span(bias.data<float>(), layer.scales.size())) {
    const float scale = input_scale * static_cast<float>(layer.scales[scales.size()]);
    const float steps = std::rint(value / scale);
    if (!std::isnormal(scale) || std::abs(steps) > 0x1.8p30F) return graph.add_constant(layer.bias);
    // A tiny bias may be the epsilon that keeps a logarithm or a division finite.
    value = (steps == 0 && value > 0 ? 1 : steps) * scale;
    scales.push_back(scale);
  }
  return add_quantized_constant(graph, bias, std::move(scales), 32);
}

}  // namespace

Assembler::Assembler(const Graph& graph, const Sites& sites, const Calibration& calibration,
                     const Workbench& bench, const QuantizeOptions& options)
    : graph_(graph), sites_(sites), calibration_(calibration), bench_(bench), options_(options) {}

Affine Assembler::calibrated_affine(size_t site, int bits) {
  const auto [entry, is_new] = affines_.try_emplace({site, bits});
  if (is_new) {
    const Histogram& histogram = calibration_.histograms[site];
    entry->second =
        affine_for(choose_range(histogram, bits, options_.method, options_.percentile), bits);
  }
  return entry->second;
}

Affine Assembler::affine(const Precisions& precisions, size_t site) {
  if (const std::optional<Affine>& given = precisions.activations[site].affine) return *given;
  const Site& own = sites_.sites[site];
  const int bits = precisions.bits_of(sites_, site);
  if (bits == 16 && options_.target == "htp") {
    // The HTP has these two in 16 bits only over their whole range.
    if (graph_.producer(own.value, Op::kSigmoid) != nullptr) return {0x1p-16F, 0};
    if (graph_.producer(own.value, Op::kTanh) != nullptr) return {0x1p-15F, 1 << 15};
  }
  const bool shares = own.shares_scale && precisions.bits_of(sites_, *own.next) == bits;
  if (shares) return affine(precisions, *own.next);
  const Affine calibrated = calibrated_affine(site, bits);
  return {calibrated.scale * precisions.activations[site].stretch, calibrated.zero_point};
}

const RoundedLayer& Assembler::rounded(const Precisions& precisions, size_t layer) const {
  return rounded_.at({layer, precisions.weights[layer].bits});
}

void Assembler::round_new_weights(const Precisions& precisions) {
  struct Task {
    size_t layer;
    RoundingOptions options;
    RoundedLayer* result;
  };
  std::vector<Task> tasks;
  for (size_t layer = 0; layer < sites_.layers.size(); ++layer) {
    const Precisions::Weights& weights = precisions.weights[layer];
    if (weights.bits == kFloatBits || rounded_.contains({layer, weights.bits})) continue;
    const float input_scale = calibrated_affine(sites_.layers[layer].input, 8).scale;
    tasks.push_back({layer,
                     {weights.bits, options_.correct_bias, input_scale, weights.scales},
                     &rounded_[{layer, weights.bits}]});
  }
  bench_.in_parallel(tasks.size(), [&](size_t i) {
    const auto& [layer, options, result] = tasks[i];
    const Node& node = graph_.nodes[sites_.layers[layer].node];
    *result = round_layer(*graph_.constant(node.inputs[weighted::kWeights]),
                          *graph_.constant(node.inputs[weighted::kBias]),
                          calibration_.moments[layer], options);
  });
}

ValueId Assembler::round_trip(Builder& builder, ValueId x, const Precisions& precisions,
                              size_t site) {
  const int bits = precisions.bits_of(sites_, site);
  if (bits == kFloatBits) return x;
  const Affine scale = affine(precisions, site);
  const DType type = bits == 8 ? DType::kUint8 : DType::kUint16;
  return builder.add(ops::Dequantize{scale}, {builder.add(ops::Quantize{scale, type}, {x})});
}

void Assembler::set_parameters(Graph& graph, Node& node, const Precisions& precisions,
                               size_t layer) {
  const int bits = precisions.weights[layer].bits;
  if (bits == kFloatBits) return;
  const RoundedLayer& parameters = rounded(precisions, layer);
  node.inputs[weighted::kWeights] =
      add_quantized_constant(graph, parameters.weights, parameters.scales, bits);
  const size_t input = sites_.layers[layer].input;
  node.inputs[weighted::kBias] = precisions.bits_of(sites_, input) == kFloatBits
                                     ? graph.add_constant(parameters.bias)
                                     : add_bias(graph, parameters, affine(precisions, input).scale);
}

Assembled Assembler::assemble(const Precisions& precisions) {
  round_new_weights(precisions);
  GraphCopy copy(graph_);
  std::map<size_t, ValueId> branches;
  std::vector<ValueId> results;
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    const Node& node = graph_.nodes[id];
    Node draft = copy.draft(node);
    const size_t layer = results.size();
    const bool is_layer = layer < sites_.layers.size() && sites_.layers[layer].node == id;
    if (is_layer) {
      set_parameters(copy.graph, draft, precisions, layer);
      if (const size_t site = sites_.layers[layer].input; !sites_.sites[site].is_stored) {
        const auto [branch, is_new] = branches.try_emplace(site);
        if (is_new) branch->second = round_trip(copy.builder, draft.inputs[0], precisions, site);
        draft.inputs[0] = branch->second;
      }
    }
    copy.add(std::move(draft));
    ValueId& result = copy[node.outputs[0]];
    if (is_layer) results.push_back(result);
    if (const std::optional<size_t> site = sites_.stored(node.outputs[0])) {
      result = round_trip(copy.builder, result, precisions, *site);
    }
  }
  copy.add_outputs();
  return {std::move(copy.graph), std::move(results)};
}

}  // namespace edgewise::quant
