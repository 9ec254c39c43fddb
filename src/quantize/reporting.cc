#include "quantize/reporting.h"

#include "base/notice.h"
#include "base/stopwatch.h"

namespace edgewise::quant {
namespace {

/// Why a layer has more bits than the options ask for. Empty if it has not.
std::string_view reason_for(const Precisions& precisions, size_t layer,
                            const QuantizeOptions& options) {
  const Precision& input = precisions.activations[precisions.placement->layers[layer].input];
  const Precision& weights = precisions.weights[layer];
  const bool has_raised_weights = weights.bits > options.weight_bits;
  if (!has_raised_weights && input.bits <= options.activation_bits) return "";
  const Precision& raised = has_raised_weights ? weights : input;
  if (!raised.reason.empty()) return raised.reason;
  if (raised.is_fixed) return "the overrides or the encodings say so";
  return has_raised_weights ? "rounding its weights harms the outputs"
                            : "rounding its input harms the outputs";
}

/// Each layer's bits, and its error and clipping on a few of the held-out samples.
std::vector<LayerReport> report_layers(const Subject& subject, const Precisions& precisions,
                                       Calibration& calibration, const Context& context) {
  constexpr int64_t kSamples = 4;
  const Placement& placement = *precisions.placement;
  std::vector<Probe> results, results_and_inputs;
  for (const Layer& layer : placement.layers) {
    results.push_back({Probe::Kind::kLayerResult, results.size()});
    results_and_inputs.push_back(results.back());
    results_and_inputs.push_back({Probe::Kind::kPoint, layer.input});
  }
  const auto in_float = subject.runner(Edits(placement), Fidelity::kValues, results_and_inputs);
  const auto quantized = subject.runner(calibration.edits(precisions), Fidelity::kKernels, results);
  std::vector<NoiseMeter> noises(results.size());
  std::vector<Histogram> inputs(results.size());
  context.for_samples("measuring layers", spread(context.data.held_out, kSamples), [&](auto x) {
    const Runner::Results &exact = in_float->run(x), &found = quantized->run(x);
    in_parallel(context.pool, results.size(), [&](size_t i) {
      for (size_t turn = 0; turn < std::min(exact[2 * i].size(), found[i].size()); ++turn)
        noises[i].add(exact[2 * i][turn], found[i][turn]);
      for (const Tensor& input : exact[2 * i + 1]) inputs[i].add(floats_of(input));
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
                       layer.macs, std::string(reason_for(precisions, i, context.options))});
  }
  return reports;
}

}  // namespace

QuantizeReport make_report(const Subject& subject, const Precisions& precisions,
                           const OutputErrors& errors, const Trials& trials) {
  const Placement& placement = *precisions.placement;
  const Dataset& data = trials.context.data;
  QuantizeReport report{
      .layers = report_layers(subject, precisions, trials.calibration, trials.context),
      .samples = std::ssize(data.calibration) + std::ssize(data.held_out),
      .output_sqnr_db = std::ranges::min(errors.outputs, {}, &OutputError::sqnr_db).sqnr_db(),
      .macs = placement.macs,
      .int8_mac_share = static_cast<double>(precisions.int8_macs()) / placement.macs,
      .held_out_samples = std::ssize(data.held_out),
      .inputs = data.inputs};
  for (const OutputError& y : errors.outputs) report.outputs.push_back({y.name, y.sqnr_db()});
  for (const auto& [node, macs, reason] : placement.float_parts)
    report.float_parts.push_back(
        {std::string(node.name()), std::string(node.op.name()), macs, reason});
  for (size_t i = 0; i < placement.tables.size(); ++i) {
    const Node& gather = *placement.tables[i];
    const Precision& own = precisions.tables[i];
    report.tables.push_back({std::string(gather.name()),
                             placement.graph.type(gather.inputs[0]).count(), own.bits,
                             std::string(own.reason)});
  }
  return report;
}

void report_speed(Runner& before, Runner& after, const Context& context, QuantizeReport& report) {
  constexpr int kLeastTurns = 3, kMostTurns = 30;
  constexpr double kEnoughMilliseconds = 500;
  const std::vector<Tensor> inputs = context.data.samples.read(context.data.held_out[0]);
  const auto time = [&](Runner& runner, std::optional<double>& best) {
    const Stopwatch stopwatch;
    runner.run(inputs);
    best = std::min(best.value_or(HUGE_VAL), stopwatch.milliseconds());
  };
  before.run(inputs), after.run(inputs);
  const Stopwatch all;
  for (int turn = 0; turn < kMostTurns; ++turn) {
    if (turn >= kLeastTurns && all.milliseconds() > kEnoughMilliseconds) break;
    time(before, report.float_ms);
    time(after, report.quantized_ms);
  }
}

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

}  // namespace edgewise::quant
