#include "backends/cpu/parts/float_gemm.h"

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

FloatGemm::Results FloatGemm::read(StepReader& in) {
  in.expect_packing(kWeights, packed_in_panels(in.variant, in.step.inputs[kWeights]));
  return {in.output(Rows::of_pixels), in.optional_input(kResidual, Rows::of_pixels),
          in.vector(kBias)};
}

double FloatGemm::cycles(const Variant& variant, const Step& step) {
  return with_memory_cycles(variant.isa, step, arithmetic_cycles(variant, step));
}

double FloatGemm::arithmetic_cycles(const Variant& variant, const Step& step) {
  return multiply_cycles(variant, step, element_count(step.inputs[kWeights].shape().from(2))) +
         row_cycles(variant.isa, gemm_rows(step), step.output().shape()[1],
                    Epilogue::fused_in(step.op)->operations());
}

double FloatGemm::stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
  return move_cycles(variant.isa, pixel_loop(input, pixels), channel_loop(input));
}

FloatGemm::FloatGemm(const Variant& variant, const Step& step, const Results& results,
                     const Ints& taps)
    : GemmShape(variant, step),
      results_(results),
      gemm_(variant, step.inputs[kWeights].shape()[1], segments_at(taps, group_inputs()),
            *Epilogue::fused_in(step.op)) {}

void FloatGemm::stage(float* to, const float* from, int64_t pixels, const Image& strides) const {
  move_block(isa_, to, from, pixel_loop(strides, pixels), channel_loop(strides));
}

const float* const* FloatGemm::point_at_results(const Call& call, const Range& rows,
                                                RowTable<float>& outputs,
                                                RowTable<const float>& residuals) const {
  results_.output.point(call.output(), rows, outputs.data());
  if (!results_.residual) return nullptr;
  results_.residual->point(call.operand<const float>(kResidual), rows, residuals.data());
  return residuals.data();
}

void FloatGemm::run(const Call& call, const float* const* inputs, const Range& rows,
                    const Range& panels) const {
  RowTable<float> outputs;
  RowTable<const float> residuals;
  const float* const* addends = point_at_results(call, rows, outputs, residuals);
  multiply(call, {.rows = rows.count, .a = inputs, .addend = addends, .c = outputs.data()}, panels);
}

void FloatGemm::multiply(const Call& call, GemmArgs block, const Range& panels,
                         int64_t first_channel) const {
  // Panels fall into groups as lines do into images.
  for_each_image(panels, gemm_.panels(), [&](int64_t group, const Range& own) {
    const int64_t i = group * gemm_.panels() + own.first;
    const int64_t channel = panel_at(i).channels.first;
    block.a_offset = group * group_inputs();
    block.b = weights(call, i);
    block.bias = bias(call) + channel;
    block.c_offset = channel - first_channel;
    gemm_.run(block, own);
  });
}

}  // namespace edgewise::cpu
