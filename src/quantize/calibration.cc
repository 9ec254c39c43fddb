#include "quantize/calibration.h"

namespace edgewise::quant {
namespace {

ValueId add_quantized_constant(Graph& graph, const Tensor& values, const Floats& scales, int bits) {
  // The scales of weights run over groups and outputs together.
  const int64_t axis = values.type().rank() == 1 ? 0 : 1;
  return Builder(graph).constant(values, Quantization{scales, Ints(scales.size()), axis, bits});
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
  return add_quantized_constant(graph, bias, scales, 32);
}

}  // namespace

Calibration::Calibration(const Placement& placement, const Context& context)
    : placement_(placement), context_(context), histograms_(placement.points.size()) {
  constexpr int64_t kPatchesPerLayer = 4096;
  const QuantizeOptions& options = context.options;
  // Larger blocks cancel more error, which is worth their time only for coarse weights.
  const int64_t block_size = !options.compensate_rounding ? 0 : options.weight_bits < 8 ? 256 : 64;
  const size_t points = placement.points.size();

  std::vector<Probe> probes;
  probes.reserve(points + placement.layers.size());
  for (const QdqPoint& point : placement.points) probes.push_back({point.value});
  for (const Layer& layer : placement.layers) {
    probes.push_back({layer.node.inputs[weighted::kInput]});
    moments_.emplace_back(placement.graph, layer.node, block_size);
  }

  Runner runner(placement.graph, context, probes);
  const bool wants_moments = options.compensate_rounding || options.correct_bias;
  const int64_t patches = ceil_div(kPatchesPerLayer, std::ssize(context.data.calibration));
  context.for_samples("calibrating", context.data.calibration, [&](std::span<const Tensor> inputs) {
    const std::span<const Tensor> seen = runner.run(inputs);
    in_parallel(context.pool, points, [&](size_t point) {
      histograms_[point].add(floats_of(seen[point]));
      for (const size_t layer : placement.points[point].layers) {
        // The phases of a transposed convolution see different patches, but share one bias.
        if (!wants_moments || placement.layers[layer].node.op == Op::kConvTranspose) continue;
        moments_[layer].add(floats_of(seen[points + layer]), patches);
      }
    });
  });
}

Affine Calibration::calibrated_affine(size_t point, int bits) {
  const auto [entry, is_new] = affines_.try_emplace({point, bits});
  if (is_new) {
    const QuantizeOptions& options = context_.options;
    const Histogram& seen = histograms_[point];
    entry->second = affine_for(choose_range(seen, bits, options.method, options.percentile), bits);
  }
  return entry->second;
}

Affine Calibration::affine(const Precisions& precisions, size_t point) {
  const Precision& own = precisions.activations[point];
  if (!own.scales.empty()) return {static_cast<float>(own.scales[0]), own.zero_point};
  const QdqPoint& where = placement_.points[point];
  const int bits = precisions.bits_at(point);
  if (bits == 16 && context_.options.target == "htp") {
    // The HTP has these two in 16 bits only over their whole range.
    if (placement_.graph.producer(where.value, Op::kSigmoid) != nullptr) return {0x1p-16F, 0};
    if (placement_.graph.producer(where.value, Op::kTanh) != nullptr) return {0x1p-15F, 1 << 15};
  }
  const bool shares = where.shares_scale && precisions.bits_at(*where.next) == bits;
  if (shares) return affine(precisions, *where.next);
  const Affine calibrated = calibrated_affine(point, bits);
  return {calibrated.scale * own.stretch, calibrated.zero_point};
}

void Calibration::round_new_weights(const Precisions& precisions) {
  const std::vector<Layer>& layers = placement_.layers;
  std::vector<std::tuple<size_t, RoundingOptions, RoundedLayer*>> tasks;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Precision& weights = precisions.weights[i];
    if (weights.bits == kFloatBits || rounded_.contains({i, weights.bits})) continue;
    const RoundingOptions options{weights.bits, context_.options.correct_bias,
                                  calibrated_affine(layers[i].input, 8).scale, weights.scales};
    tasks.emplace_back(i, options, &rounded_[{i, weights.bits}]);
  }
  in_parallel(context_.pool, tasks.size(), [&](size_t task) {
    const auto& [i, options, result] = tasks[task];
    *result = round_layer(layers[i].weights, layers[i].bias, moments_[i], options);
  });
}

Graph Calibration::insert_qdq(const Precisions& precisions) {
  const auto set_weights = [&](Graph& graph, Node& node, std::optional<size_t> layer) {
    const int bits = layer ? precisions.weights[*layer].bits : kFloatBits;
    if (bits == kFloatBits) return;
    const RoundedLayer& own = rounded(*layer, bits);
    const size_t input = placement_.layers[*layer].input;
    node.inputs[weighted::kWeights] = add_quantized_constant(graph, own.weights, own.scales, bits);
    node.inputs[weighted::kBias] = precisions.bits_at(input) == kFloatBits
                                       ? graph.add_constant(own.bias)
                                       : add_bias(graph, own, affine(precisions, input).scale);
  };
  const auto insert_pair = [&](Builder& builder, ValueId x, size_t point) {
    const int bits = precisions.bits_at(point);
    if (bits == kFloatBits) return x;
    const ops::Quantize to{affine(precisions, point), bits == 8 ? DType::kUint8 : DType::kUint16};
    return builder.add(ops::Dequantize{to.affine}, {builder.add(to, {x})});
  };
  round_new_weights(precisions);
  return placement_.rebuild(set_weights, insert_pair);
}

}  // namespace edgewise::quant
