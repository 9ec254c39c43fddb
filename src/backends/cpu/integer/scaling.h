// From integers to floats and back.
#pragma once

#include "backends/cpu/integer/layer.h"

namespace edgewise::cpu::micro {

/// Rounds floats to integers of type T that have a zero point.
template <typename V, typename T>
class Rounder {
 public:
  explicit Rounder(int32_t zero_point)
      : low_(V::splat(kLowest - zero_point)),
        high_(V::splat(kLowest + kLevels - 1 - zero_point)),
        zero_point_(Int<V>{} + zero_point) {}

  /// Takes on a clamp that would come just before.
  void include(float low, float high) {
    const Float<V> new_low = limit(V::splat(low));
    high_ = limit(V::splat(high));
    low_ = new_low;
  }

  EDGEWISE_INLINE void store(T* p, Float<V> x, int count) const {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    V::narrow(p, reinterpret_cast<Int<V>>(limit(x) + 0x1.8p23F) + zero_point_, count);
  }

 private:
  static constexpr int32_t kLevels = 1 << 8 * sizeof(T);
  static constexpr int32_t kLowest = T(-1) < 0 ? -kLevels / 2 : 0;

  EDGEWISE_INLINE Float<V> limit(Float<V> x) const { return V::min(V::at_least(x, low_), high_); }

  Float<V> low_;
  Float<V> high_;
  Int<V> zero_point_;
};

template <typename V, typename T>
EDGEWISE_INLINE Float<V> real_values(const T* p, int count, float scale, int32_t zero_point) {
  return to_floats<V>(V::widen(p, count) - zero_point) * scale;
}

template <typename V, Addend A, Result R>
[[gnu::flatten]] void rescale(const RescaleArgs& arguments) {
  const RescaleArgs args = arguments;
  const ScaledRows& addend = args.addend;
  Rounder<V, uint8_t> rounder(args.zero_point);
  if (R == Result::kBytes) rounder.include(args.clamp.low, args.clamp.high);
  for_each_vector<V>(args.columns, [&](int64_t c, auto lanes) {
    const Float<V> scale = lanes.load(args.scales + c), bias = lanes.load(args.biases + c);
    const Float<V> multiplier =
        R == Result::kMultipliedBytes ? lanes.load(args.multipliers + c) : Float<V>{};
    const int64_t from = addend.offset + c, to = args.y_offset + c;
#pragma GCC unroll 2
    for (int64_t row = 0; row < args.rows; ++row) {
      const Int<V> sums = load_ints<V>(args.sums + row * args.sums_stride + c, AllLanes<V>{});
      Float<V> y = to_floats<V>(sums) * scale + bias;
      if constexpr (A == Addend::kFloats) {
        y += lanes.load(static_cast<const float*>(addend.rows[row]) + from);
      } else if constexpr (A == Addend::kBytes) {
        y += real_values<V>(static_cast<const uint8_t*>(addend.rows[row]) + from, lanes.count,
                            addend.scale, addend.zero_point);
      }
      if constexpr (R != Result::kBytes) y = clamp<V>(y, args.clamp.low, args.clamp.high);
      if constexpr (R == Result::kMultipliedBytes) y *= multiplier;
      if constexpr (R == Result::kFloats) {
        lanes.store(static_cast<float*>(args.y[row]) + to, y);
      } else {
        rounder.store(static_cast<uint8_t*>(args.y[row]) + to, y, lanes.count);
      }
    }
  });
}

template <typename V>
[[gnu::flatten]] void round_floats(const RescaleArgs& arguments) {
  const RescaleArgs args = arguments;
  const Rounder<V, uint8_t> rounder(args.zero_point);
  for_each_vector<V>(args.columns, [&](int64_t c, auto lanes) {
    const Float<V> multiplier =
        args.multipliers != nullptr ? lanes.load(args.multipliers + c) : V::splat(1);
    const float* x = reinterpret_cast<const float*>(args.sums) + c;
    for (int64_t row = 0; row < args.rows; ++row) {
      rounder.store(static_cast<uint8_t*>(args.y[row]) + args.y_offset + c,
                    lanes.load(x + row * args.sums_stride) * multiplier, lanes.count);
    }
  });
}

/// `AllBytes` promises that operands and results are bytes, and that nothing repeats.
template <typename V, bool Multiplies, bool AllBytes>
EDGEWISE_INLINE void scaled_binary_rows(const ScaledBinaryArgs args) {
  Rounder<V, uint8_t> rounder(args.zero_point);
  rounder.include(args.clamp.low * args.multiplier, args.clamp.high * args.multiplier);
  for (int64_t row = 0; row < args.rows; ++row) {
    const void *a = args.a.rows[row], *b = args.b.rows[row];
    void* y = args.y[row];
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      const auto load = [&](const ScaledRows& x, const void* data) -> Float<V> {
        const auto* floats = static_cast<const float*>(data);
        const auto* bytes = static_cast<const uint8_t*>(data);
        if (!AllBytes && x.is_float) return x.repeats ? V::splat(*floats) : lanes.load(floats + i);
        if (!AllBytes && x.repeats)
          return V::splat(static_cast<float>(*bytes - x.zero_point) * x.scale);
        return real_values<V>(bytes + i, lanes.count, x.scale, x.zero_point);
      };
      const Float<V> left = load(args.a, a), right = load(args.b, b);
      const Float<V> result = Multiplies ? left * right : left + right;
      if (!AllBytes && args.gives_floats) {
        lanes.store(static_cast<float*>(y) + i, clamp<V>(result, args.clamp));
      } else {
        rounder.store(static_cast<uint8_t*>(y) + i, result * args.multiplier, lanes.count);
      }
    });
  }
}

template <typename V, bool Multiplies>
[[gnu::flatten]] void scaled_binary(const ScaledBinaryArgs& args) {
  if (args.a.is_float || args.b.is_float || args.a.repeats || args.b.repeats || args.gives_floats) {
    scaled_binary_rows<V, Multiplies, false>(args);
  } else {
    scaled_binary_rows<V, Multiplies, true>(args);
  }
}

template <typename V, typename T>
[[gnu::flatten]] void quantize(const ConvertArgs& arguments) {
  const ConvertArgs args = arguments;
  const Rounder<V, T> rounder(args.zero_point);
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto* x = static_cast<const float*>(args.x[row]);
    auto* y = static_cast<T*>(args.y[row]);
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      rounder.store(y + i, lanes.load(x + i) / args.scale, lanes.count);
    });
  }
}

template <typename V, typename T>
[[gnu::flatten]] void dequantize(const ConvertArgs& arguments) {
  const ConvertArgs args = arguments;
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto* x = static_cast<const T*>(args.x[row]);
    auto* y = static_cast<float*>(args.y[row]);
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      lanes.store(y + i, real_values<V>(x + i, lanes.count, args.scale, args.zero_point));
    });
  }
}

}  // namespace edgewise::cpu::micro
