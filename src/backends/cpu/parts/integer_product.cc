#include "backends/cpu/parts/integer_product.h"

#include "backends/cpu/parts/cost.h"
#include "base/pages.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

/// Fewer adjacent channels than this are staged one element at a time.
constexpr int64_t kShortRun = 8;

int64_t padded_inputs(const Variant& variant, const Step& step) {
  return round_up(step.inputs[kWeights].shape()[2], variant.isa.dot_form.group);
}

/// As [group][panel][tap][inputs, by the group of the DotForm][column][input of that group].
Operand packed_weights(const Variant& variant, const Step& step) {
  Operand weights = step.inputs[kWeights];
  Shape packed = weights.shape();
  const int64_t width = variant.tile_width(), group = variant.isa.dot_form.group;
  packed[1] = round_up(packed[1], width);
  packed[2] = padded_inputs(variant, step);
  weights.layout = Layout::ordered({packed[0] * packed[1] / width, width, packed[2] / group, group,
                                    element_count(packed.from(3))},
                                   {0, 4, 2, 1, 3});
  weights.packed_shape = packed;
  return weights;
}

template <typename T>
void stage_channel(T* to, int64_t pitch, const uint8_t* from, int64_t stride, int64_t pixels,
                   uint8_t flip) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < pixels; ++i) to[i * pitch] = from[i * stride] ^ flip;
}

}  // namespace

Candidate IntegerProduct::propose(const Variant& variant, const Step& step) {
  return weighted_candidate(step, packed_weights(variant, step), kResidual);
}

std::optional<IntegerProduct::Results> IntegerProduct::read(const Variant& variant,
                                                            const Step& step) {
  return same_packing(step.inputs[kWeights], packed_weights(variant, step)) ? Results::of(step)
                                                                            : std::nullopt;
}

double IntegerProduct::cycles(const Variant& variant, const Step& step) {
  const Shape& w = step.inputs[kWeights].shape();
  const int64_t depth =
      padded_inputs(variant, step) / variant.isa.dot_form.group * element_count(w.from(3));
  return weighted_cycles(variant, step, depth, Rescaler::cycles(variant.isa, step));
}

int64_t IntegerProduct::pixel_pitch(const Variant& variant, const Step& step) {
  return step.inputs[kWeights].shape()[0] * padded_inputs(variant, step) *
         variant.isa.dot_form.input_bytes;
}

double IntegerProduct::stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
  if (input.channel_stride != 1 || input.channels < kShortRun)
    return static_cast<double>(pixels * input.channels);
  return row_cycles(variant.isa, pixels, input.channels, 1);
}

IntegerProduct::IntegerProduct(const Variant& variant, const Step& step, const Results& results,
                               const Ints& taps)
    : ProductShape(variant, step),
      isa_(variant.isa),
      form_(isa_.dot_form),
      width_(variant.tile_width()),
      height_(variant.tile_height()),
      group_pitch_(padded_inputs(variant, step) * form_.input_bytes),
      panel_bytes_(padded_inputs(variant, step) * std::ssize(taps) * width_),
      padding_(static_cast<uint8_t>(step.attributes.integer("padding", 0))),
      rescaler_(isa_, step, results) {
  const int64_t depth = padded_inputs(variant, step) / form_.group;
  for (size_t i = 0; i < taps.size(); ++i) {
    if (i == 0 || taps[i] != taps[i - 1] + group_pitch_) segments_.push_back({taps[i], 0});
    segments_.back().depth += depth;
  }
}

void IntegerProduct::stage(uint8_t* to, const uint8_t* from, int64_t pixels,
                           const Image& strides) const {
  const int64_t inputs = group_inputs(), pitch = groups() * group_pitch_;
  const bool adjacent = strides.channel_stride == 1,
             unpadded = group_pitch_ == inputs * form_.input_bytes;
  if (adjacent && unpadded && strides.pixel_stride == groups() * inputs) {
    return isa_.integers->stage(to, from, pixels * strides.pixel_stride);
  }
  for (int64_t group = 0; group < groups();
       ++group, to += group_pitch_, from += inputs * strides.channel_stride) {
    if (adjacent && inputs >= kShortRun) {
      for (int64_t i = 0; i < pixels; ++i)
        isa_.integers->stage(to + i * pitch, from + i * strides.pixel_stride, inputs);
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

void IntegerProduct::pad(uint8_t* to, int64_t pixels) const {
  const int64_t bytes = pixels * groups() * group_pitch_;
  if (form_.input_bytes == 1) {
    std::fill_n(to, bytes, static_cast<uint8_t>(padding_ ^ form_.flip));
  } else {
    std::fill_n(reinterpret_cast<uint16_t*>(to), bytes / 2, padding_);
  }
}

void IntegerProduct::run(const Call& call, const uint8_t* const* inputs, const Range& rows,
                         const Range& panels) const {
  Rescaler::Pixels pixels;
  rescaler_.find(call, rows, pixels);
  auto* sums = reinterpret_cast<int32_t*>(call.scratch);
  const Split blocks =
      Split::at_most(rows.count, kRowsAtOnce, rows.count > kRowsAtOnce ? height_ : 1);
  const int64_t b_stride = width_ * form_.group;
  const int64_t prefetch_step =
      std::min(ceil_div(b_stride, ceil_div(rows.count, height_)), kAlignment);
  for (int64_t i = panels.first; i < panels.end(); ++i) {
    const Panel panel = panel_at(i);
    const int8_t* b = call.operand<int8_t>(kWeights) + i * panel_bytes_;
    for (int64_t part = 0; part < blocks.parts(); ++part) {
      const Range block = blocks[part];
      isa_.integers->dot[ceil_div(panel.channels.count, isa_.lanes) - 1]({
          .rows = block.count,
          .a = inputs + block.first,
          .a_offset = panel.group * group_pitch_,
          .segments = segments_.data(),
          .segment_count = std::ssize(segments_),
          .b = b,
          .b_stride = b_stride,
          .offsets = rescaler_.offsets(call) + panel.channels.first,
          .columns = panel.channels.count,
          .sums = sums,
          .sums_stride = width_,
          .prefetch = b + panel_bytes_ + panel_bytes_ * block.first / rows.count,
          .prefetch_step = prefetch_step,
      });
      rescaler_.finish(call, pixels, block, panel.channels, sums, width_);
    }
  }
}

}  // namespace edgewise::cpu
