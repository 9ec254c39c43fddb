#include "backends/cpu/parts/float_gemm.h"

#include "backends/cpu/parts/half_weights.h"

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

Operand float_weights(const Variant& variant, const Step& step) {
  const Operand& weights = step.inputs[kWeights];
  return is_half(variant.precision) ? packed_in_words(variant, weights)
                                    : packed_in_panels(variant, weights);
}

/// To round some pixels of adjacent channels to 16 bits, in one call.
double narrow_cycles(const Variant& variant, int64_t pixels, int64_t channels) {
  constexpr double kCall = 20;
  const double operations = variant.precision == DType::kFloat16 ? 3 : 8;
  return kCall + row_cycles(variant.isa, pixels, channels, operations) +
         static_cast<double>(pixels * (channels % variant.isa.lanes)) * operations / 2;
}

}  // namespace

bool FloatGemm::pack_weights(const Variant& variant, const Step& step, Candidate& candidate) {
  candidate.step.inputs[kWeights] = float_weights(variant, step);
  if (!is_half(variant.precision)) return true;
  candidate.transform = std::bind_front(pack_in_words, variant);
  return step.hints.half_hazard == HalfHazard::kNone;
}

std::vector<Candidate> FloatGemm::propose(const Variant& variant, const Request& request) {
  const Step& step = request.step;
  Candidate candidate = weighted_candidate(step, step.inputs[kWeights]);
  if (!pack_weights(variant, step, candidate)) return {};
  return {std::move(candidate)};
}

FloatGemm::Results FloatGemm::read(StepReader& in) {
  in.expect_packing(kWeights, float_weights(in.variant, in.step));
  return {in.output(Rows::of_pixels), in.optional_input(kResidual, Rows::of_pixels),
          in.vector(kBias)};
}

double FloatGemm::cycles(const Variant& variant, const Step& step) {
  return with_memory_cycles(variant.isa, step, arithmetic_cycles(variant, step));
}

double FloatGemm::arithmetic_cycles(const Variant& variant, const Step& step) {
  const Shape& w = step.inputs[kWeights].shape();
  const int64_t rows = gemm_rows(step), words = element_count(w.from(3)) * variant.words(w[2]);
  const bool is_float16 = variant.precision == DType::kFloat16;
  double for_results = Epilogue::fused_in(step.op)->operations(), staging = 0;
  if (is_float16) {
    for_results += static_cast<double>(4 * ceil_div(words, PanelGemm::kDeepestFloat16Pass));
  }
  if (is_half(variant.precision) && step.op == Op::kLinear) {
    staging = narrow_cycles(variant, rows, w[2]);
  }
  return multiply_cycles(variant, step, is_float16 ? 2 * words : words) +
         row_cycles(variant.isa, rows, step.output().shape()[1], for_results) + staging;
}

double FloatGemm::stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
  if (!is_half(variant.precision)) {
    return move_cycles(variant.isa, pixel_loop(input, pixels), channel_loop(input));
  }
  const int64_t gathered = input.channel_stride == 1 ? 0 : pixels * input.channels;
  return narrow_cycles(variant, pixels, input.channels) + static_cast<double>(2 * gathered);
}

FloatGemm::FloatGemm(const Variant& variant, const Step& step, const Results& results,
                     const Ints& taps)
    : GemmShape(variant, step),
      halves_(variant.halves()),
      group_pitch_(variant.words(group_inputs())),
      results_(results),
      gemm_(variant, step.inputs[kWeights].shape()[1], segments_at(taps, group_pitch_),
            *Epilogue::fused_in(step.op)) {}

void FloatGemm::stage(float* to, const float* from, int64_t pixels, const Image& strides) const {
  if (halves_ == nullptr) {
    return move_block(isa_, to, from, pixel_loop(strides, pixels), channel_loop(strides));
  }
  if (strides.channel_stride == 1 && strides.pixel_stride == 2 * groups() * group_pitch_ &&
      group_inputs() % 2 == 0) {
    return halves_->narrow({from, 0, 1, to, 0, 1, pixels * strides.pixel_stride});
  }
  for (int64_t group = 0; group < groups(); ++group) {
    halves_->narrow({from + group * group_inputs() * strides.channel_stride, strides.pixel_stride,
                     strides.channel_stride, to + group * group_pitch_, groups() * group_pitch_,
                     pixels, group_inputs()});
  }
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
    block.a_offset = group * group_pitch_;
    block.b = weights(call, i);
    block.bias = bias(call) + channel;
    block.c_offset = channel - first_channel;
    gemm_.run(block, own);
  });
}

}  // namespace edgewise::cpu
