#include "backends/cpu/parts/qgemm.h"

#include "base/pages.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

/// Fewer adjacent channels than this are staged one element at a time.
constexpr int64_t kShortRun = 8;

/// A few channels, such as a photo's, would be padded by a third for each tap. The taps in a row of
/// the window can be one run instead, which is padded once.
bool could_join_taps(const Variant& variant, const Step& step) {
  const Shape& w = step.inputs[kWeights].shape();
  const int64_t group = variant.isa.dot_form.group;
  return w.size() == 5 && w[0] == 1 && w[2] < kShortRun && Window2d(step).x.dilation == 1 &&
         round_up(w[4] * w[2], group) < w[4] * round_up(w[2], group);
}

/// As packed_weights() would have a filter [row of the window][tap of the row, then input]. Like
/// any transformed weights, they need a layout that tells panel widths apart: equal ones share
/// bytes.
Operand joined_weights(const Variant& variant, const Step& step) {
  Operand weights = step.inputs[kWeights];
  const Shape w = weights.shape();
  const int64_t group = variant.isa.dot_form.group;
  weights.type.shape = {1, w[1], w[3] * round_up(w[4] * w[2], group)};
  weights = packed_in_groups(weights, variant.tile_width(), group);
  weights.type = step.inputs[kWeights].type;
  return weights;
}

void join_taps(const Tensor& weights, int64_t width, int64_t group, int8_t* packed) {
  const Shape& w = weights.shape();
  const int64_t run = round_up(w[4] * w[2], group), depth = w[3] * run;
  std::fill_n(packed, round_up(w[1], width) * depth, 0);
  Dims at(w.size(), 0);
  for (int64_t i = 0; i < weights.count(); ++i, advance(at, w)) {
    const int64_t k = at[3] * run + at[4] * w[2] + at[2];
    packed[at[1] / width * width * depth + (k / group * width + at[1] % width) * group +
           k % group] = static_cast<int8_t>(weights.get_int(i));
  }
}

bool joins_taps(const Variant& variant, const Step& step) {
  return could_join_taps(variant, step) &&
         same_packing(step.inputs[kWeights], joined_weights(variant, step));
}

int64_t padded_inputs(const Variant& variant, const Step& step) {
  const int64_t inputs = step.inputs[kWeights].shape()[2];
  return joins_taps(variant, step) ? inputs : round_up(inputs, variant.isa.dot_form.group);
}

/// Of a filter, with its padding.
int64_t padded_depth(const Step& step) {
  return element_count(step.inputs[kWeights].stored_shape().from(2));
}

Operand packed_weights(const Variant& variant, const Step& step) {
  return packed_in_groups(step.inputs[kWeights], variant.tile_width(), variant.isa.dot_form.group);
}

template <typename T>
void stage_channel(T* to, int64_t pitch, const uint8_t* from, int64_t stride, int64_t pixels,
                   uint8_t flip) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < pixels; ++i) to[i * pitch] = from[i * stride] ^ flip;
}

}  // namespace

Operand packed_in_groups(Operand weights, int64_t width, int64_t group) {
  Shape packed = weights.shape();
  packed[1] = round_up(packed[1], width);
  packed[2] = round_up(packed[2], group);
  weights.layout = Layout::ordered({packed[0] * packed[1] / width, width, packed[2] / group, group,
                                    element_count(packed.from(3))},
                                   {0, 4, 2, 1, 3});
  weights.packed_shape = packed;
  return weights;
}

std::vector<Segment> merged_segments(const Ints& taps, int64_t pitch, int64_t depth) {
  std::vector<Segment> segments;
  for (size_t i = 0; i < taps.size(); ++i) {
    if (i == 0 || taps[i] != taps[i - 1] + pitch) segments.push_back({taps[i], 0});
    segments.back().depth += depth;
  }
  return segments;
}

std::vector<Candidate> QGemm::propose(const Variant& variant, const Request& request) {
  const Step& step = request.step;
  std::vector candidates = {weighted_candidate(step, packed_weights(variant, step), kResidual)};
  if (could_join_taps(variant, step)) {
    candidates.push_back(weighted_candidate(step, joined_weights(variant, step), kResidual));
    candidates.back().transform = [variant](const Tensor& weights, std::byte* packed) {
      join_taps(weights, variant.tile_width(), variant.isa.dot_form.group,
                reinterpret_cast<int8_t*>(packed));
    };
  }
  return candidates;
}

QGemm::Results QGemm::read(StepReader& in) {
  if (!joins_taps(in.variant, in.step))
    in.expect_packing(kWeights, packed_weights(in.variant, in.step));
  return Results::read(in);
}

double QGemm::cycles(const Variant& variant, const Step& step) {
  const int64_t depth = padded_depth(step) / variant.isa.dot_form.group;
  const double slowdown = variant.isa.dot_form.input_bytes == 2 ? kWidenedSlowdown : 1;
  return with_memory_cycles(
      variant.isa, step,
      slowdown * multiply_cycles(variant, step, depth) + Requantizer::cycles(variant.isa, step));
}

int64_t QGemm::pixel_pitch(const Variant& variant, const Step& step) {
  return step.inputs[kWeights].shape()[0] * padded_inputs(variant, step) *
         variant.isa.dot_form.input_bytes;
}

double QGemm::stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
  if (input.channel_stride != 1 || input.channels < kShortRun)
    return static_cast<double>(pixels * input.channels);
  return row_cycles(variant.isa, pixels, input.channels, 1);
}

QGemm::QGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps)
    : GemmShape(variant, step),
      panel_bytes_(padded_depth(step) * width_),
      padding_(step.op.get<ops::QConvolution>().padding),
      requantizer_(isa_, step, results),
      form_(isa_.dot_form),
      height_(tile_rows(isa_.registers - kSpareIntegerRegisters, variant.vectors, form_.access)),
      group_pitch_(padded_inputs(variant, step) * form_.input_bytes) {
  // Joined taps read a little of the next pixel too, and multiply that by zero.
  const int64_t joined = joins_taps(variant, step) ? step.inputs[kWeights].shape()[4] : Size(1);
  Ints runs;
  for (size_t i = 0; i < taps.size(); i += joined) runs.push_back(taps[i]);
  const int64_t run = padded_depth(step) / std::ssize(runs);
  segments_ = merged_segments(runs, run * form_.input_bytes, run / form_.group);
}

void QGemm::stage(uint8_t* to, const uint8_t* from, int64_t pixels, const Image& strides) const {
  const int64_t inputs = group_inputs(), pitch = groups() * group_pitch_;
  const bool adjacent = strides.channel_stride == 1,
             unpadded = group_pitch_ == inputs * form_.input_bytes;
  if (adjacent && unpadded && strides.pixel_stride == groups() * inputs) {
    return isa_.dots->stage(to, from, pixels * strides.pixel_stride);
  }
  if (groups() == 1 && inputs == 3 && group_pitch_ <= int64_t{4} * form_.input_bytes &&
      strides.pixel_stride == 1 && pixels >= kPlanePixels) {
    return isa_.dots->stage_three_planes[unpadded ? 0 : 1](to, from, strides.channel_stride,
                                                           pixels);
  }
  for (int64_t group = 0; group < groups();
       ++group, to += group_pitch_, from += inputs * strides.channel_stride) {
    if (adjacent && inputs >= kShortRun) {
      for (int64_t i = 0; i < pixels; ++i)
        isa_.dots->stage(to + i * pitch, from + i * strides.pixel_stride, inputs);
      continue;
    }
    for (int64_t c = 0; c < inputs; ++c) {
      const uint8_t* channel = from + c * strides.channel_stride;
      if (form_.input_bytes == 1) {
        stage_channel(to + c, pitch, channel, strides.pixel_stride, pixels, form_.flip);
      } else {
        stage_channel(reinterpret_cast<uint16_t*>(to) + c, pitch / 2, channel, strides.pixel_stride,
                      pixels, 0);
      }
    }
  }
}

void QGemm::pad(uint8_t* to, int64_t pixels) const {
  const int64_t bytes = pixels * groups() * group_pitch_;
  if (form_.input_bytes == 1) {
    std::fill_n(to, bytes, static_cast<uint8_t>(padding_ ^ form_.flip));
  } else {
    std::fill_n(reinterpret_cast<uint16_t*>(to), bytes / 2, padding_);
  }
}

void QGemm::run(const Call& call, const uint8_t* const* inputs, const Range& rows,
                const Range& panels) const {
  Requantizer::Pixels pixels;
  requantizer_.find(call, rows, pixels);
  for (int64_t i = panels.first; i < panels.end(); ++i) {
    multiply(call, pixels, i, inputs, segments_, weights(call, i));
  }
}

void QGemm::multiply(const Call& call, const Requantizer::Pixels& pixels, int64_t panel,
                     const uint8_t* const* inputs, std::span<const Segment> segments,
                     const int8_t* b) const {
  const Panel own = panel_at(panel);
  const int64_t b_stride = width_ * form_.group;
  std::optional<PlainRequantization> plain;
  if (form_.input_bytes == 1) plain = requantizer_.plain(call, own.channels);
  DotArgs args{
      .a_offset = own.group * group_pitch_,
      .segments = segments.data(),
      .segment_count = std::ssize(segments),
      .b = b,
      .b_stride = b_stride,
      .offsets = requantizer_.offsets(call) + own.channels.first,
      .columns = own.channels.count,
      .sums = call.scratch.at<int32_t>(),
      .sums_stride = width_,
      .prefetch_step = std::min(ceil_div(b_stride, ceil_div(pixels.count, height_)), kAlignment),
      .plain = plain ? &*plain : nullptr,
      .y_offset = own.channels.first};
  for_each_block({0, pixels.count}, kRowsInSums, height_, [&](const Range& block) {
    args.rows = block.count;
    args.a = inputs + block.first;
    args.y = &pixels.outputs[block.first];
    args.prefetch = weights(call, panel + 1) + panel_bytes_ * block.first / pixels.count;
    isa_.dots->dot[ceil_div(own.channels.count, isa_.lanes) - 1](args);
    if (!plain) requantizer_.finish(call, pixels, block, own.channels, args.sums, width_);
  });
}

}  // namespace edgewise::cpu
