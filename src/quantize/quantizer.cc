#include "quantize/quantizer.h"

#include "base/notice.h"
#include "quantize/encodings.h"
#include "quantize/equalization.h"
#include "quantize/reporting.h"
#include "quantize/speed.h"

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

/// Gives 8 bits to each table of embeddings that the outputs hardly notice.
void round_tables(Precisions& precisions, const Trials& trials) {
  constexpr double kSlightError = 0.03;
  const double error = std::min(kSlightError, trials.context.options.error_budget.value_or(1) / 2);
  for (size_t i = 0; i < precisions.tables.size(); ++i) {
    Precisions alone(*precisions.placement, kFloatBits, kFloatBits);
    alone.tables[i].bits = 8;
    const auto runner = trials.calibration.runner(alone, Fidelity::kValues);
    if (trials.meter.measure(*runner).worst().harm() <= error * error) {
      precisions.tables[i].bits = 8;
    } else {
      precisions.tables[i].reason = "rounding it harms the outputs";
    }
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

void require_float(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    require<InputError>(
        !node.op.is(Op::kQuantize, Op::kQuantizeOnGrid, Op::kDequantize) &&
            !node.op.has(kQuantized),
        "it is quantized already; compile or run it as it is, or give the float model");
  }
}

void check_quantizable(const Subject& subject) {
  require_float(subject.graph());
  const Placement placement = place_qdq(subject.graph(), subject.limits());
  const std::vector<FloatPart>& parts = placement.float_parts;
  require<UnsupportedError>(
      !placement.layers.empty(),
      "it has nothing to quantize: no convolution or matmul with constant float32 weights{}",
      parts.empty()
          ? ""
          : fmt::format("; '{}' stays float, since {}", parts[0].node.name(), parts[0].reason));
}

Quantized quantize_model(const Subject& model, const onnx::Model* source, const Recipe& recipe,
                         const Backend& target, const Context& context) {
  const Placement original = place_qdq(model.graph(), model.limits());
  // A pattern that matches nothing is found before the long work.
  Precisions unused(original, 8, 8);
  apply_overrides(recipe.overrides, unused);

  OutputMeter meter(model, original, context);
  const std::unique_ptr<Subject> equalized = model.edited(equalize(model, original, context));
  const Placement placement =
      place_qdq(equalized->graph(), equalized->limits(), recipe.is_for_htp());
  const TensorNames names =
      recipe.has_encodings() ? name_tensors(*source, placement) : TensorNames{};
  Precisions requested = requested_precisions(placement, names, recipe);
  Calibration calibration(*equalized, placement, context);
  const Trials trials{calibration, meter, context};
  calibration.spare_masks(requested);
  if (!recipe.is_for_htp()) round_tables(requested, trials);
  auto [precisions, errors] = search_mixed_precision(requested, trials);
  if (recipe.seeks_speed()) {
    if (spare_slow_layers(precisions, calibration, target)) errors = trials.measure(precisions);
    leave_headroom(precisions, errors, trials, target);
  }

  QuantizeReport report = make_report(*equalized, precisions, errors, trials);
  if (!recipe.is_for_htp()) {
    report_speed(*model.runner(Edits(original), Fidelity::kKernels),
                 *calibration.runner(precisions, Fidelity::kFile), context, report);
  }
  give_notices(report, errors, recipe.options);
  return {equalized->to_onnx(calibration.edits(precisions)), std::move(report),
          collect_encodings(names, calibration, precisions)};
}

}  // namespace edgewise::quant
