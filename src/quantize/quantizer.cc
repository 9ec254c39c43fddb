#include "quantize/quantizer.h"

#include <cmath>

#include "quantize/equalize.h"
#include "quantize/layer_reports.h"
#include "quantize/named_encodings.h"

namespace edgewise::quant {
namespace {

/// The bits of the options, then of the encodings, then of the overrides.
Precisions requested_precisions(const Graph& graph, const Sites& sites, const TensorNames& names,
                                const Recipe& recipe) {
  const QuantizeOptions& options = recipe.options;
  Precisions precisions(sites, options.activation_bits, options.weight_bits);
  if (!options.encodings_in.empty()) {
    const std::string file = options.encodings_in.string();
    const std::vector<std::string> unused = in_context(
        file, [&] { return apply_encodings(recipe.encodings, names, graph, sites, precisions); });
    const size_t all = recipe.encodings.activations.size() + recipe.encodings.parameters.size();
    require(unused.size() < all, "{} names none of the tensors that this model quantizes", file);
    if (!unused.empty()) {
      options.on_notice(fmt::format(
          "{} of the {} encodings in {} are not used, such as '{}': those tensors are fused away, "
          "stay float or are not in the model",
          unused.size(), all, file, unused[0]));
    }
  }
  apply_overrides(recipe.overrides, graph, sites, precisions);
  return precisions;
}

std::vector<OutputReport> report_outputs(const Graph& graph, const OutputErrors& errors,
                                         const QuantizeOptions& options) {
  std::vector<OutputReport> reports;
  for (const OutputError& error : errors.outputs) {
    const std::string& name = graph.outputs[reports.size()].name;
    if (!error.whole.has_signal()) {
      options.on_notice(fmt::format(
          "output '{}' is 0 on all held-out samples; add samples to which it responds", name));
    }
    reports.push_back({name, error.sqnr_db()});
  }
  return reports;
}

void give_notices(const QuantizeReport& report, double noise, const QuantizeOptions& options) {
  if (options.error_budget && std::sqrt(noise) > *options.error_budget) {
    options.on_notice(fmt::format(
        "the error is {:.3g}, over the budget of {}, with all in float that overrides and "
        "encodings leave open",
        std::sqrt(noise), *options.error_budget));
  }
  const auto wide = std::ranges::count(report.layers, 16, &LayerReport::activation_bits);
  if (wide > 0 && options.target.empty()) {
    options.on_notice(
        fmt::format("{} of {} layers have 16-bit inputs; on a CPU those run on float kernels", wide,
                    report.layers.size()));
  }
}

}  // namespace

Recipe::Recipe(QuantizeOptions given) : options(std::move(given)) {
  require(options.target.empty() || is_for_htp(), "the target must be htp or none, not '{}'",
          options.target);
  require(options.activation_bits == 8 || options.activation_bits == 16,
          "activations can have 8 or 16 bits, not {}", options.activation_bits);
  require(options.weight_bits == 8 || options.weight_bits == 4,
          "weights can have 8 or 4 bits, not {}", options.weight_bits);
  require(options.percentile > 50 && options.percentile <= 100,
          "the percentile must be above 50 and at most 100, not {}", options.percentile);
  require(options.error_budget.value_or(1) > 0, "the error budget must be more than 0, not {}",
          options.error_budget.value_or(1));
  if (!options.overrides.empty()) overrides = read_overrides(options.overrides);
  if (!options.encodings_in.empty()) encodings = read_encodings(options.encodings_in);
  if (has_encodings() && (options.equalize || options.smooth)) {
    options.on_notice(
        "encodings describe the model's own tensors, so equalization and smoothing are off");
    options.equalize = options.smooth = false;
  }
}

void check_quantizable(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    require(!node.op.is(Op::kQuantize, Op::kDequantize) && !node.op.has(kQuantized),
            "it is quantized already; compile or run it as it is, or give the float model");
  }
  require(!find_sites(graph).layers.empty(),
          "it has nothing to quantize: no convolution or product with constant float32 weights");
}

Quantized quantize_graph(const Graph& graph, const onnx::Model* source, const Recipe& recipe,
                         const RoundTrip& as_written, const Workbench& bench) {
  const QuantizeOptions& options = recipe.options;
  const Sites before = find_sites(graph);
  // A pattern that matches nothing is found before the long work.
  Precisions unused(before, 8, 8);
  apply_overrides(recipe.overrides, graph, before, unused);

  OutputMeter meter(graph, bench);
  const Graph balanced = equalize(graph, bench, options);
  const Sites sites = find_sites(balanced, recipe.is_for_htp());
  const TensorNames names =
      recipe.has_encodings() ? name_tensors(*source, balanced, sites) : TensorNames{};
  Precisions precisions = requested_precisions(balanced, sites, names, recipe);
  const Calibration calibration = calibrate(balanced, sites, bench, options);
  Assembler assembler(balanced, sites, calibration, bench, options);
  const OutputErrors errors =
      raise_fragile_layers(assembler, precisions, meter, as_written, bench, options);

  const Survey& survey = bench.survey;
  const int64_t macs = count_macs(balanced);
  std::vector<OutputReport> outputs = report_outputs(graph, errors, options);
  QuantizeReport report{
      .layers = report_layers(assembler, precisions, bench),
      .samples = std::ssize(survey.calibration) + std::ssize(survey.held_out),
      .output_sqnr_db = std::ranges::min(outputs, {}, &OutputReport::sqnr_db).sqnr_db,
      .macs = macs,
      .int8_mac_share = static_cast<double>(precisions.int8_macs(sites)) / macs,
      .held_out_samples = std::ssize(survey.held_out),
      .inputs = survey.inputs,
      .outputs = std::move(outputs)};
  give_notices(report, errors.harm(), options);
  return {without_dead_code(assembler.assemble(precisions).graph), std::move(report),
          collect_encodings(names, assembler, precisions)};
}

}  // namespace edgewise::quant
