// The two forms in which a Ring holds the inputs of a depthwise convolution in int8.
#pragma once

#include <bit>

#include "backends/cpu/parts/ring.h"

namespace edgewise::cpu {

/// Floats hold the sums of a window exactly, and most processors multiply and add them faster than
/// wide integers.
class FloatWindows {
 public:
  static double cycles(const Isa& isa, const Step& step) {
    return row_cycles(isa, 1, step.inputs[0].type.count(), 3) +
           Ring::cycles(isa, step, Fold::kWeighted, 0);
  }

  FloatWindows(const Isa& isa, const Step& step, const Image& input, uint8_t padding)
      : isa_(isa), input_(input), taps_(Window2d(step).taps()), padding_(padding) {}

  /// What the ring is padded with.
  float padding() const { return padding_; }
  /// The floats that convert_weights() writes for a channel.
  int64_t weight_floats() const { return taps_; }

  void convert_weights(float* to, const int8_t* weights, const int32_t* /*offsets*/,
                       int64_t channels) const {
    isa_.integers->weights_to_floats(
        {.from = weights, .to = to, .rows = 1, .columns = round_up(channels, isa_.lanes) * taps_});
  }

  void convert_row(const Call& call, const Ring& ring, int64_t y, const uint8_t* from,
                   int64_t channels) const {
    isa_.integers->inputs_to_floats(
        {from, input_.pixel_stride, ring.row(call, y), ring.pitch(), input_.width, channels});
  }

  /// Whether to_uint8() can add these offsets exactly.
  static bool takes(std::span<const int32_t> offsets) {
    constexpr int32_t kLimit = 1 << 23;
    return std::ranges::all_of(offsets, [](int32_t x) { return x > -kLimit && x < kLimit; });
  }

  void to_uint8(const Ring& ring, const RingArgs& args, const PlainRequantization& to) const {
    ring.pick(isa_.integers->ring_to_uint8)(args, to);
  }

  static void to_sums(const Ring& ring, RingArgs& args, const int32_t* offsets) {
    args.bias = reinterpret_cast<const float*>(offsets);
    args.gives_integers = true;
    ring.windows(args);
  }

 private:
  const Isa& isa_;
  Image input_;
  int64_t taps_;
  uint8_t padding_;
};

/// The same members for quads; see integer/quads.h.
class QuadWindows {
 public:
  static double cycles(const Isa& isa, const Step& step) {
    const Window2d window(step);
    const int64_t quads = window.y.size * quads_in(static_cast<int>(window.x.size));
    return row_cycles(isa, 1, step.inputs[0].type.count(), 3) +
           row_cycles(isa, 1, step.output().type.count(), 1.3 * static_cast<double>(quads) + 1);
  }

  QuadWindows(const Isa& isa, const Step& step, const Image& input, uint8_t padding)
      : isa_(isa),
        input_(input),
        window_(step),
        quads_(quads_in(static_cast<int>(window_.x.size))),
        output_width_(step.output().shape()[3]),
        padding_(padding) {}

  float padding() const {
    return std::bit_cast<float>(0x01010101U * (padding_ ^ isa_.dot_form.flip));
  }
  int64_t weight_floats() const { return 1 + window_.y.size * quads_; }

  void convert_weights(float* to, const int8_t* weights, const int32_t* offsets,
                       int64_t channels) const {
    micro().weights({weights, window_.y.size, window_.x.size, offsets, channels,
                     reinterpret_cast<int32_t*>(to)});
  }

  void convert_row(const Call& call, const Ring& ring, int64_t y, const uint8_t* from,
                   int64_t channels) const {
    const auto stride = static_cast<int>(window_.x.stride);
    micro().row[stride - 1](
        {.input = from,
         .pixel_stride = input_.pixel_stride,
         .width = input_.width,
         .pad_before = window_.x.pad_before,
         .padding = padding_,
         .channels = channels,
         .quads = reinterpret_cast<int32_t*>(ring.padded_row(call, y)),
         .columns = quad_columns(output_width_, ring.pixels_at_once(), quads_, 4 / stride)});
  }

  static bool takes(std::span<const int32_t> /*offsets*/) { return true; }

  void to_uint8(const Ring& ring, const RingArgs& args, const PlainRequantization& to) const {
    ring.pick(micro().windows)(args, &to);
  }

  void to_sums(const Ring& ring, const RingArgs& args, const int32_t* /*offsets*/) const {
    ring.pick(micro().windows)(args, nullptr);
  }

 private:
  const QuadMicrokernels& micro() const { return isa_.dots->quads; }

  const Isa& isa_;
  Image input_;
  Window2d window_;
  int quads_;
  int64_t output_width_;
  uint8_t padding_;
};

}  // namespace edgewise::cpu
