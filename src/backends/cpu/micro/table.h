#pragma once

#include "backends/cpu/micro/decoder.h"
#include "backends/cpu/micro/elementwise.h"
#include "backends/cpu/micro/gemm.h"
#include "backends/cpu/micro/move.h"
#include "backends/cpu/micro/rows.h"
#include "backends/cpu/micro/window.h"
#include "backends/cpu/micro/winograd.h"

namespace edgewise::cpu::micro {

/// Instantiates every microkernel for the vector layer `V`.
template <typename V>
constexpr Microkernels make_table() noexcept {
  Microkernels t{};
  for_each_index<kMaxTileVectors>([&]<int I>() {
    t.gemm[I] = gemm<V, I + 1>;
    t.row_gemm[I] = row_gemm<V, I + 1>;
  });
  if constexpr (requires { V::nonzero_lanes; }) {
    t.find_nonzeros = find_nonzeros<V>;
    for_each_index<kMaxSparseVectors>([&]<int I>() { t.sparse_gemm[I] = sparse_gemm<V, I + 1>; });
  }
  for_each_index<kWinogradSizes>([&]<int I>() {
    t.winograd_input[I] = winograd_input<V, 2 * I + 2>;
    t.winograd_output[I] = winograd_output<V, 2 * I + 2>;
  });
  t.energy = energy<V>;
  for_each_index<kWindowShapeCount>([&]<int I>() {
    for_each_index<3>([&]<int F>() {
      if constexpr (is_unrolled(kWindowShapes[I], Fold{F})) {
        t.sliding_window[I][F] =
            sliding_window<V, Fold{F}, kWindowShapes[I].taps, kWindowShapes[I].stride>;
      }
    });
  });
  for_each_index<2 * kTapByTap>([&]<int I>() {
    constexpr WindowShape kShape = kWindowShapes[I / 2];
    constexpr int kPixels = kRingPixels[I % 2];
    t.ring_convolve[I / 2][I % 2] =
        ring_windows<V, Fold::kWeighted, kShape.taps, kShape.stride, kPixels>;
    if constexpr (is_unrolled(kShape, Fold::kMax)) {
      t.ring_max[I / 2][I % 2] = ring_windows<V, Fold::kMax, kShape.taps, kShape.stride, kPixels>;
    }
  });
  for_each_index<Unary::kCount>([&]<int I>() { t.unary[I] = unary<V, Unary{I}>; });
  for_each_index<Binary::kCount>([&]<int I>() { t.binary[I] = binary<V, Binary{I}>; });
  for_each_index<3>([&]<int I>() { t.reduce[I + 1] = reduce<V, Fold{I + 1}>; });
  t.softmax = softmax<V>;
  t.layer_norm = layer_norm<V>;
  t.rotary = rotary<V>;
  t.exponentiate = exponentiate<V>;
  t.widen_halves = widen_halves<V>;
  t.blend = blend<V>;
  t.copy = copy<V>;
  t.transpose = transpose<V>;
  t.multiply_only = multiply_only<V>;
  return t;
}

}  // namespace edgewise::cpu::micro
