#pragma once

#include "backends/cpu/integer/dot.h"
#include "backends/cpu/integer/windows.h"
#include "backends/cpu/integer/winograd.h"
#include "backends/cpu/micro/elementwise.h"

namespace edgewise::cpu::micro {

/// Instantiates every integer microkernel for the layer `V`.
template <typename V>
constexpr IntegerMicrokernels make_integer_table() noexcept {
  IntegerMicrokernels t{
      .widened = make_dot_table<V>(),
      .sliding_window = int8_sliding_window<V>,
      .inputs_to_floats = int8_to_floats<V, uint8_t>,
      .weights_to_floats = int8_to_floats<V, int8_t>,
      .round_floats = round_floats<V>,
      .add = scaled_binary<V, false>,
      .multiply = scaled_binary<V, true>,
      .quantize = {quantize<V, uint8_t>, quantize<V, uint16_t>, quantize<V, int16_t>},
      .dequantize = {dequantize<V, uint8_t>, dequantize<V, uint16_t>, dequantize<V, int16_t>},
      .lookup = lookup<V>,
      .max_of_rows = max_of_rows<V>,
      .sum_of_rows = sum_of_rows<V>};
  for_each_index<2 * kTapByTap>([&]<int I>() {
    constexpr WindowShape kShape = kWindowShapes[I / 2];
    t.ring_to_uint8[I / 2][I % 2] =
        ring_to_uint8<V, kShape.taps, kShape.stride, kRingPixels[I % 2]>;
  });
  for_each_index<Addend::kCount>([&]<int A>() {
    for_each_index<Result::kCount>(
        [&]<int R>() { t.requantize[A][R] = requantize<V, Addend{A}, Result{R}>; });
  });
  for_each_index<Unary::kCount>([&]<int I>() { t.unary[I] = unary<V, Unary{I}>; });
  for_each_index<kMaxTileVectors>([&]<int I>() { t.dot_words[I] = dot<OnWords<V>, I + 1>; });
  t.winograd_input = int8_winograd_input<V>;
  t.winograd_output = int8_winograd_output<V>;
  return t;
}

}  // namespace edgewise::cpu::micro
