#include "backends/cpu/parts/weighted.h"

#include "backends/cpu/parts/cost.h"

namespace edgewise::cpu {

using namespace weighted;

bool is_weighted(const Step& step, std::string_view op) {
  return step.op == op && is_plain_float(step) && step.inputs[kWeights].space == Space::kWeights &&
         Epilogue::fused_in(step.attributes);
}

Candidate weighted_candidate(const Step& step, const Operand& weights) {
  Candidate candidate{with_channels_last(step)};
  candidate.step.inputs[kWeights] = weights;
  if (step.inputs.size() > kResidual) candidate.overwritable = {kResidual};
  return candidate;
}

std::optional<Results> Results::of(const Variant& variant, const Step& step) {
  const Operand& weights = step.inputs[kWeights];
  const bool adds = step.inputs.size() > kResidual;
  const std::optional<Rows> output = Rows::of_pixels(step.output());
  const std::optional<Rows> residual =
      adds ? Rows::of_pixels(step.inputs[kResidual]) : std::nullopt;
  const std::optional<Vector> bias = Vector::of(step, kBias);
  if (!output || !bias || adds != residual.has_value() ||
      !same_packing(weights, packed_in_panels(variant, weights))) {
    return std::nullopt;
  }
  return Results{*output, residual, *bias};
}

WeightedProduct::WeightedProduct(const Variant& variant, const Step& step, const Results& results,
                                 const std::vector<Segment>& segments)
    : results_(results),
      groups_(step.inputs[kWeights].shape()[0]),
      group_outputs_(step.inputs[kWeights].shape()[1]),
      group_inputs_(step.inputs[kWeights].shape()[2]),
      product_(variant, group_outputs_, segments, *Epilogue::fused_in(step.attributes)) {
  const int64_t weight_bytes = step.inputs[kWeights].type.bytes();
  const int64_t tile = variant.tile_height();
  block_rows_ = (weight_bytes > variant.isa.cache_bytes / 4 ? kMaxRows : 48) / tile * tile;
  splits_columns_ = weight_bytes > step.inputs[kInput].type.bytes() && panels() > 1;
}

double WeightedProduct::cycles(const Variant& variant, const Step& step) {
  const Operand& weights = step.inputs[kWeights];
  const Shape& w = weights.shape();
  const int64_t rows = step.output().type.count() / (w[0] * w[1]);
  const double multiply =
      static_cast<double>(w[0]) * product_cycles(variant, rows, element_count(w.from(2)), w[1]);
  const double activate =
      row_cycles(variant.isa, rows, w[0] * w[1], Epilogue::fused_in(step.attributes)->operations());
  return overlapped(multiply + activate, weight_cycles(variant.isa, step, weights.stored_bytes()) +
                                             traffic_cycles(variant.isa, step));
}

void WeightedProduct::run(const Call& call, const float* const* inputs, const Range& rows,
                          const Range& panels) const {
  RowTable<float> outputs;
  RowTable<const float> residuals;
  results_.output.point(call.output(), rows, outputs.data());
  if (results_.residual) {
    results_.residual->point(call.operand<const float>(kResidual), rows, residuals.data());
  }
  const int64_t group_panels = product_.panels();
  for (int64_t i = panels.first; i < panels.end(); ++i) {
    const int64_t group = i / group_panels, panel = i % group_panels;
    const int64_t column = group * group_outputs_ + product_.columns_of(panel).first;
    product_.run({.rows = rows.count,
                  .a = inputs,
                  .a_offset = group * group_inputs_,
                  .b = call.operand(kWeights) + i * product_.panel_floats(),
                  .bias = results_.bias.in(call) + column,
                  .addend = results_.residual ? residuals.data() : nullptr,
                  .c = outputs.data(),
                  .c_offset = column},
                 panel);
  }
}

}  // namespace edgewise::cpu
