#include "backends/cpu/parts/float_product.h"

#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/move.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

Loop pixel_loop(const Image& x, int64_t count) { return {count, {x.channels, x.pixel_stride}}; }
Loop channel_loop(const Image& x) { return {x.channels, {1, x.channel_stride}}; }

std::vector<Segment> segments_at(const Ints& taps, int64_t depth) {
  std::vector<Segment> segments;
  segments.reserve(taps.size());
  for (const int64_t offset : taps) segments.push_back({offset, depth});
  return segments;
}

}  // namespace

Candidate FloatProduct::propose(const Variant& variant, const Step& step) {
  return weighted_candidate(step, packed_in_panels(variant, step.inputs[kWeights]));
}

std::optional<FloatProduct::Results> FloatProduct::read(const Variant& variant, const Step& step) {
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

double FloatProduct::cycles(const Variant& variant, const Step& step) {
  const Shape& y = step.output().shape();
  const double activate = row_cycles(variant.isa, element_count(y) / y[1], y[1],
                                     Epilogue::fused_in(step.attributes)->operations());
  return weighted_cycles(variant, step, element_count(step.inputs[kWeights].shape().from(2)),
                         activate);
}

int64_t FloatProduct::pixel_pitch(const Variant& /*variant*/, const Step& step) {
  return step.inputs[kInput].shape()[1];
}

double FloatProduct::stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
  return move_cycles(variant.isa, pixel_loop(input, pixels), channel_loop(input));
}

FloatProduct::FloatProduct(const Variant& variant, const Step& step, const Results& results,
                           const Ints& taps)
    : ProductShape(variant, step),
      isa_(variant.isa),
      results_(results),
      product_(variant, step.inputs[kWeights].shape()[1], segments_at(taps, group_inputs()),
               *Epilogue::fused_in(step.attributes)) {}

void FloatProduct::stage(float* to, const float* from, int64_t pixels, const Image& strides) const {
  move_block(isa_, to, from, pixel_loop(strides, pixels), channel_loop(strides));
}

void FloatProduct::run(const Call& call, const float* const* inputs, const Range& rows,
                       const Range& panels) const {
  RowTable<float> outputs;
  RowTable<const float> residuals;
  results_.output.point(call.output(), rows, outputs.data());
  if (results_.residual)
    results_.residual->point(call.operand<const float>(kResidual), rows, residuals.data());
  for (int64_t i = panels.first; i < panels.end(); ++i) {
    const Panel panel = panel_at(i);
    product_.run({.rows = rows.count,
                  .a = inputs,
                  .a_offset = panel.group * group_inputs(),
                  .b = call.operand(kWeights) + i * product_.panel_floats(),
                  .bias = results_.bias.in(call) + panel.channels.first,
                  .addend = results_.residual ? residuals.data() : nullptr,
                  .c = outputs.data(),
                  .c_offset = panel.channels.first},
                 panel.index);
  }
}

}  // namespace edgewise::cpu
