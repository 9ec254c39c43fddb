#include "backends/cpu/parts/float_gemm.h"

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

std::vector<Candidate> FloatGemm::propose(const Variant& variant, const Request& request) {
  const Step& step = request.step;
  return {weighted_candidate(step, packed_in_panels(variant, step.inputs[kWeights]))};
}

std::optional<FloatGemm::Results> FloatGemm::read(const Variant& variant, const Step& step) {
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

double FloatGemm::cycles(const Variant& variant, const Step& step) {
  return with_memory_cycles(variant.isa, step, arithmetic_cycles(variant, step));
}

double FloatGemm::arithmetic_cycles(const Variant& variant, const Step& step) {
  const Shape& y = step.output().shape();
  return multiply_cycles(variant, step, element_count(step.inputs[kWeights].shape().from(2))) +
         row_cycles(variant.isa, element_count(y) / y[1], y[1],
                    Epilogue::fused_in(step.op)->operations());
}

int64_t FloatGemm::pixel_pitch(const Variant& /*variant*/, const Step& step) {
  return step.inputs[kInput].shape()[1];
}

double FloatGemm::stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
  return move_cycles(variant.isa, pixel_loop(input, pixels), channel_loop(input));
}

FloatGemm::FloatGemm(const Variant& variant, const Step& step, const Results& results,
                     const Ints& taps)
    : GemmShape(variant, step),
      isa_(variant.isa),
      results_(results),
      gemm_(variant, step.inputs[kWeights].shape()[1], segments_at(taps, group_inputs()),
            *Epilogue::fused_in(step.op)) {}

void FloatGemm::stage(float* to, const float* from, int64_t pixels, const Image& strides) const {
  move_block(isa_, to, from, pixel_loop(strides, pixels), channel_loop(strides));
}

FloatGemm::Destination::Destination(const FloatGemm& product, const Call& call, const Range& rows)
    : adds_(product.results_.residual.has_value()) {
  const Results& results = product.results_;
  results.output.point(call.output(), rows, outputs_.data());
  if (adds_) results.residual->point(call.operand<const float>(kResidual), rows, residuals_.data());
}

void FloatGemm::run(const Call& call, const float* const* inputs, const Range& rows,
                    const Range& panels) const {
  const Destination to(*this, call, rows);
  multiply(call, {rows.count, inputs, to.outputs(), to.addends()}, panels);
}

void FloatGemm::multiply(const Call& call, const Operands& operands, const Range& panels,
                         int64_t first_channel) const {
  // Panels fall into groups as lines do into images.
  for_each_image(panels, gemm_.panels(), [&](int64_t group, const Range& own) {
    const int64_t i = group * gemm_.panels() + own.first;
    const Panel panel = panel_at(i);
    gemm_.run({.rows = operands.rows,
               .a = operands.inputs,
               .a_offset = panel.group * group_inputs(),
               .b = weights(call, i),
               .bias = bias(call) + panel.channels.first,
               .addend = operands.addends,
               .c = operands.outputs,
               .c_offset = panel.channels.first - first_channel},
              own);
  });
}

}  // namespace edgewise::cpu
