#include "quantize/quantizer.h"

#include "base/notice.h"
#include "legalize/kernels.h"
#include "quantize/encodings.h"
#include "quantize/equalization.h"

namespace edgewise::quant {
namespace {

/// The bits of the options, then of the encodings, then of the overrides.
Precisions requested_precisions(const Placement& placement, const TensorNames& names,
                                const Recipe& recipe) {
  const QuantizeOptions& options = recipe.options;
  Precisions precisions(placement, options.activation_bits, options.weight_bits);
  if (!options.encodings_in.empty()) {
    const std::string file = options.encodings_in.string();
    const std::vector<std::string> unused = in_context<InputError>(
        file, [&] { return apply_encodings(recipe.encodings, names, precisions); });
    const size_t all = recipe.encodings.activations.size() + recipe.encodings.parameters.size();
    require<InputError>(unused.size() < all,
                        "{} names none of the tensors that this model quantizes", file);
    if (!unused.empty()) {
      notify(
          options.on_notice,
          "{} of the {} encodings in {} are not used, such as '{}': those tensors are fused away, "
          "stay float or are not in the model",
          unused.size(), all, file, unused[0]);
    }
  }
  apply_overrides(recipe.overrides, precisions);
  return precisions;
}

/// Each layer's bits, and its error and clipping on a few of the held-out samples.
std::vector<LayerReport> report_layers(const Graph& quantized, const Precisions& precisions,
                                       Calibration& calibration, const Context& context) {
  constexpr int64_t kSamples = 4;
  const Placement& placement = *precisions.placement;
  std::vector<Probe> results, results_and_inputs;
  for (const Layer& layer : placement.layers) {
    results.push_back({layer.node.outputs[0]});
    results_and_inputs.push_back(results.back());
    results_and_inputs.push_back({placement.points[layer.input].value});
  }
  Runner float_runner(placement.graph, context, results_and_inputs);
  Runner quantized_runner(quantized, context, results, legalize_for_kernels);
  std::vector<NoiseMeter> noises(results.size());
  std::vector<Histogram> inputs(results.size());
  context.for_samples("measuring layers", spread(context.data.held_out, kSamples), [&](auto x) {
    const std::span<const Tensor> exact = float_runner.run(x), found = quantized_runner.run(x);
    in_parallel(context.pool, results.size(), [&](size_t i) {
      noises[i].add(exact[2 * i], found[i]);
      inputs[i].add(floats_of(exact[2 * i + 1]));
    });
  });

  std::vector<LayerReport> reports;
  for (const Layer& layer : placement.layers) {
    const size_t i = reports.size();
    const int bits = precisions.bits_at(layer.input), weight_bits = precisions.weights[i].bits;
    const double clipped =
        bits == kFloatBits
            ? 0
            : inputs[i].share_outside(range_of(calibration.affine(precisions, layer.input), bits));
    reports.push_back({layer.name, layer.node.sources, std::string(layer.node.op.name()), bits,
                       weight_bits, precision_name(bits, weight_bits), noises[i].sqnr_db(), clipped,
                       layer.macs});
  }
  return reports;
}

/// Tells of what the user would not expect from the result.
void give_notices(const QuantizeReport& report, const OutputErrors& errors,
                  const QuantizeOptions& options) {
  for (const OutputError& output : errors.outputs) {
    if (output.whole.has_signal()) continue;
    notify(options.on_notice,
           "output '{}' is 0 on all held-out samples; add samples to which it responds",
           output.name);
  }
  const double error = std::sqrt(errors.worst().harm());
  if (options.error_budget && error > *options.error_budget) {
    notify(options.on_notice,
           "the error is {:.3g}, over the budget of {}, with all in float that overrides and "
           "encodings leave open",
           error, *options.error_budget);
  }
  const auto wide = std::ranges::count(report.layers, 16, &LayerReport::activation_bits);
  if (wide > 0 && options.target.empty()) {
    notify(options.on_notice,
           "{} of {} layers have 16-bit inputs; on a CPU those run on float kernels", wide,
           report.layers.size());
  }
}

}  // namespace

Recipe::Recipe(QuantizeOptions given) : options(std::move(given)) {
  require<InputError>(options.target.empty() || is_for_htp(),
                      "the target must be htp or none, not '{}'", options.target);
  require<InputError>(options.activation_bits == 8 || options.activation_bits == 16,
                      "activations can have 8 or 16 bits, not {}", options.activation_bits);
  require<InputError>(options.weight_bits == 8 || options.weight_bits == 4,
                      "weights can have 8 or 4 bits, not {}", options.weight_bits);
  require<InputError>(options.percentile > 50 && options.percentile <= 100,
                      "the percentile must be above 50 and at most 100, not {}",
                      options.percentile);
  require<InputError>(options.error_budget.value_or(1) > 0,
                      "the error budget must be more than 0, not {}",
                      options.error_budget.value_or(1));
  if (!options.overrides.empty()) overrides = read_overrides(options.overrides);
  if (!options.encodings_in.empty()) encodings = read_encodings(options.encodings_in);
  if (has_encodings() && (options.equalize || options.smooth)) {
    notify(options.on_notice,
           "encodings describe the model's own tensors, so equalization and smoothing are off");
    options.equalize = options.smooth = false;
  }
}

void check_quantizable(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    require<InputError>(
        !node.op.is(Op::kQuantize, Op::kDequantize) && !node.op.has(kQuantized),
        "it is quantized already; compile or run it as it is, or give the float model");
  }
  require<UnsupportedError>(
      !place_qdq(graph).layers.empty(),
      "it has nothing to quantize: no convolution or matmul with constant float32 weights");
}

Quantized quantize_graph(const Graph& graph, const onnx::Model* source, const Recipe& recipe,
                         const Context& context) {
  const Placement original = place_qdq(graph);
  // A pattern that matches nothing is found before the long work.
  Precisions unused(original, 8, 8);
  apply_overrides(recipe.overrides, unused);

  OutputMeter meter(graph, context);
  const Graph equalized = equalize(original, context);
  const Placement placement = place_qdq(equalized, recipe.is_for_htp());
  const TensorNames names =
      recipe.has_encodings() ? name_tensors(*source, placement) : TensorNames{};
  const Precisions requested = requested_precisions(placement, names, recipe);
  Calibration calibration(placement, context);
  const auto [precisions, errors] = search_mixed_precision(requested, calibration, meter, context);
  const Graph quantized = calibration.insert_qdq(precisions);

  const Dataset& data = context.data;
  QuantizeReport report{
      .layers = report_layers(quantized, precisions, calibration, context),
      .samples = std::ssize(data.calibration) + std::ssize(data.held_out),
      .output_sqnr_db = std::ranges::min(errors.outputs, {}, &OutputError::sqnr_db).sqnr_db(),
      .macs = placement.macs,
      .int8_mac_share = static_cast<double>(precisions.int8_macs()) / placement.macs,
      .held_out_samples = std::ssize(data.held_out),
      .inputs = data.inputs};
  for (const OutputError& y : errors.outputs) report.outputs.push_back({y.name, y.sqnr_db()});
  give_notices(report, errors, recipe.options);
  return {without_dead_code(quantized), std::move(report),
          collect_encodings(names, calibration, precisions)};
}

}  // namespace edgewise::quant
