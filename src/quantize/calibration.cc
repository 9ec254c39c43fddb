#include "quantize/calibration.h"

#include "quantize/output_groups.h"

namespace edgewise::quant {
namespace {

Constant on_grid(const Tensor& values, const Floats& scales, int bits) {
  // The scales of weights run over groups and outputs together.
  const int64_t axis = values.type().rank() == 1 ? 0 : 1;
  return {values, Quantization{scales, Ints(scales.size()), axis, bits}};
}

/// The bias on the grid of the layer's integer sums, or in float if that cannot hold it.
Constant bias_of(const RoundedLayer& layer, float input_scale) {
  const Tensor bias = layer.bias.copy();
  Floats scales;
  for (float& value : std::span(bias.data<float>(), layer.scales.size())) {
    const float scale = input_scale * static_cast<float>(layer.scales[scales.size()]);
    const float steps = std::rint(value / scale);
    if (!std::isnormal(scale) || std::abs(steps) > 0x1.8p30F) return {layer.bias};
    // A tiny bias may be the epsilon that keeps a logarithm or a division finite.
    value = (steps == 0 && value > 0 ? 1 : steps) * scale;
    scales.push_back(scale);
  }
  return on_grid(bias, scales, 32);
}

}  // namespace

Calibration::Calibration(const Subject& subject, const Placement& placement, const Context& context)
    : subject_(subject),
      placement_(placement),
      context_(context),
      histograms_(placement.points.size()),
      has_masks_(placement.points.size()) {
  constexpr int64_t kPatchesPerLayer = 4096;
  const QuantizeOptions& options = context.options;
  // Larger blocks cancel more error, which is worth their time only for coarse weights.
  const int64_t block_size = !options.compensate_rounding ? 0 : options.weight_bits < 8 ? 256 : 64;
  const size_t points = placement.points.size();

  std::vector<Probe> probes;
  probes.reserve(points + placement.layers.size());
  for (size_t i = 0; i < points; ++i) probes.push_back({Probe::Kind::kPoint, i});
  for (const Layer& layer : placement.layers) {
    probes.push_back({Probe::Kind::kLayerInput, moments_.size()});
    moments_.emplace_back(placement.graph, layer.node, layer.is_shared ? 0 : block_size);
  }

  const auto runner = subject.runner(Edits(placement), Fidelity::kValues, probes);
  const bool wants_moments = options.compensate_rounding || options.correct_bias;
  const int64_t patches = ceil_div(kPatchesPerLayer, std::ssize(context.data.calibration));
  context.for_samples("calibrating", context.data.calibration, [&](std::span<const Tensor> inputs) {
    const Runner::Results& seen = runner->run(inputs);
    in_parallel(context.pool, points, [&](size_t point) {
      for (const Tensor& each : seen[point]) {
        if (histograms_[point].add(floats_of(each))) continue;
        require<InputError>(
            placement.points[point].layers.empty(),
            "it makes the model compute NaN or infinity; check its values and its preprocessing");
        has_masks_[point] = 1;
      }
      for (const size_t layer : placement.points[point].layers) {
        // The phases of a transposed convolution see different patches, but share one bias.
        if (!wants_moments || placement.layers[layer].node.op == Op::kConvTranspose) continue;
        for (const Tensor& each : seen[points + layer]) moments_[layer].add(each, patches);
      }
    });
  });
}

void Calibration::spare_masks(Precisions& precisions) const {
  const Precision spared{.bits = kFloatBits, .reason = "it reads a mask's huge or infinite values"};
  for (size_t point = 0; point < histograms_.size(); ++point) {
    const auto [low, high] = histograms_[point].extent();
    if (has_masks_[point] == 0 && std::max(-low, high) < kMaskedValue) continue;
    precisions.activations[point] = spared;
    for (const size_t layer : placement_.points[point].layers) precisions.weights[layer] = spared;
  }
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
  return {calibrated.scale * own.stretch * own.headroom,
          static_cast<int32_t>(std::ceil(calibrated.zero_point / own.headroom))};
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

Edits Calibration::edits(const Precisions& precisions) {
  round_new_weights(precisions);
  Edits edits(placement_);
  for (size_t i = 0; i < edits.points.size(); ++i) {
    const int bits = precisions.bits_at(i);
    if (bits == kFloatBits) continue;
    edits.points[i].rounding = {affine(precisions, i), bits == 8 ? DType::kUint8 : DType::kUint16};
  }
  for (size_t i = 0; i < placement_.layers.size(); ++i) {
    const int bits = precisions.weights[i].bits;
    if (bits == kFloatBits) continue;
    const RoundedLayer& own = rounded(i, bits);
    const std::optional<ops::Quantize>& input = edits.points[placement_.layers[i].input].rounding;
    edits.parameters[&placement_.layers[i].node] = {
        on_grid(own.weights, own.scales, bits),
        input ? bias_of(own, input->affine.scale) : Constant{own.bias}};
  }
  for (size_t i = 0; i < placement_.tables.size(); ++i) {
    if (precisions.tables[i].bits == kFloatBits) continue;
    const Node* gather = placement_.tables[i];
    if (!tables_.contains(i))
      tables_[i] = round_table(*placement_.graph.constant(gather->inputs[0]));
    edits.tables[gather] = tables_[i];
  }
  return edits;
}

}  // namespace edgewise::quant
