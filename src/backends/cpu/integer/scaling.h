// From integers to floats and back.
#pragma once

#include "backends/cpu/integer/layer.h"

namespace edgewise::cpu::micro {

/// Whether `V` stores four vectors as bytes faster together than one by one.
template <typename V>
constexpr bool kRoundsFour = requires {
  V::round_to_bytes;
};

/// Rounds floats to integers of type T that have a zero point.
template <typename V, typename T>
class Rounder {
 public:
  explicit Rounder(int32_t zero_point)
      : low_(V::splat(kLowest - zero_point)),
        high_(V::splat(kLowest + kLevels - 1 - zero_point)),
        zero_point_(zero_point) {}

  /// Takes on a clamp that would come just before.
  void include(float low, float high) {
    const Float<V> new_low = limit(V::splat(low));
    high_ = limit(V::splat(high));
    low_ = new_low;
    lowest_ = rounded(low_)[0];
  }

  EDGEWISE_INLINE void store(T* p, Float<V> x, int count) const { V::narrow(p, rounded(x), count); }

  /// Of `value(0)` to `value(3)`.
  template <typename Value>
  EDGEWISE_INLINE auto round_four(const Value& value) const {
    const Float<V> x[] = {V::min(high_, value(0)), V::min(high_, value(1)), V::min(high_, value(2)),
                          V::min(high_, value(3))};
    return V::round_to_bytes(x, zero_point_, lowest_);
  }

  /// Stores the first two of those at `p`, and the others at `q`.
  template <typename Value>
  EDGEWISE_INLINE void store_four(T* p, T* q, const Value& value) const {
    const auto bytes = round_four(value);
    bytes.store_pair(p, 0);
    bytes.store_pair(q, 1);
  }

  /// Stores `value(index, lanes)` for each vector of a row.
  template <typename Value>
  EDGEWISE_INLINE void store_row(T* p, int64_t count, const Value& value) const {
    constexpr int kAtOnce = kRoundsFour<V> && sizeof(T) == 1 ? 4 : 1;
    for_each_group<V, kAtOnce>(count, [&]<int Vectors>(int64_t first, auto lanes) {
      if constexpr (Vectors == 1) {
        store(p + first, value(first, lanes), lanes.count);
      } else {
        store_four(p + first, p + first + 2 * V::kLanes,
                   [&](int i) { return value(first + i * V::kLanes, lanes); });
      }
    });
  }

 private:
  static constexpr int32_t kLevels = 1 << 8 * sizeof(T);
  static constexpr int32_t kLowest = T(-1) < 0 ? -kLevels / 2 : 0;

  EDGEWISE_INLINE Float<V> limit(Float<V> x) const { return V::min(V::at_least(x, low_), high_); }

  /// Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  EDGEWISE_INLINE Int<V> rounded(Float<V> x) const {
    return reinterpret_cast<Int<V>>(limit(x) + 0x1.8p23F) + zero_point_;
  }

  Float<V> low_;
  Float<V> high_;
  int32_t zero_point_;
  T lowest_ = kLowest;
};

template <typename V>
EDGEWISE_INLINE Rounder<V, uint8_t> rounder_for(const PlainRequantization& plain) {
  Rounder<V, uint8_t> rounder(plain.zero_point);
  rounder.include(plain.clamp.low, plain.clamp.high);
  return rounder;
}

template <typename V, typename T>
EDGEWISE_INLINE Float<V> real_values(const T* p, int count, float scale, int32_t zero_point) {
  return to_floats<V>(V::widen(p, count) - zero_point) * scale;
}

/// For float results, whose bits are the same everywhere. Arm's maximum would turn -0 into 0.
template <typename V>
EDGEWISE_INLINE Float<V> clamp_exactly(Float<V> x, const Clamp& bounds) {
  const Float<V> low = V::splat(bounds.low), high = V::splat(bounds.high);
  x = low > x ? low : x;
  return high < x ? high : x;
}

/// Computes the results of RequantizeArgs, short of rounding, in one vector of columns.
template <typename V, Addend A, Result R, typename Lanes>
class ColumnScaler {
 public:
  ColumnScaler(const RequantizeArgs& args, int64_t column, Lanes lanes)
      : args_(args),
        column_(column),
        lanes_(lanes),
        scale_(lanes.load(args.scales + column)),
        bias_(lanes.load(args.biases + column)),
        multiplier_(R == Result::kMultipliedUint8 ? lanes.load(args.multipliers + column)
                                                  : Float<V>{}) {}

  Float<V> operator()(int64_t row) const {
    const int32_t* sums = args_.sums + row * args_.sums_stride + column_;
    Float<V> y = to_floats<V>(load_ints<V>(sums, AllLanes<V>{})) * scale_ + bias_;
    const ScaledRows& addend = args_.addend;
    const int64_t from = addend.offset + column_;
    if constexpr (A == Addend::kFloats) {
      y += lanes_.load(static_cast<const float*>(addend.rows[row]) + from);
    } else if constexpr (A == Addend::kUint8) {
      y += real_values<V>(static_cast<const uint8_t*>(addend.rows[row]) + from, lanes_.count,
                          addend.scale, addend.zero_point);
    }
    if constexpr (R == Result::kFloats) return clamp_exactly<V>(y, args_.clamp);
    if constexpr (R != Result::kUint8) y = clamp<V>(y, args_.clamp.low, args_.clamp.high);
    return R == Result::kMultipliedUint8 ? y * multiplier_ : y;
  }

 private:
  const RequantizeArgs& args_;
  int64_t column_;
  Lanes lanes_;
  Float<V> scale_;
  Float<V> bias_;
  Float<V> multiplier_;
};

template <typename V, Addend A, Result R>
[[gnu::flatten]] void requantize(const RequantizeArgs& arguments) {
  const RequantizeArgs args = arguments;
  Rounder<V, uint8_t> rounder(args.zero_point);
  if (R == Result::kUint8) rounder.include(args.clamp.low, args.clamp.high);
  const auto bytes = [&](int64_t row, int64_t c) {
    return static_cast<uint8_t*>(args.y[row]) + args.y_offset + c;
  };
  int64_t done = 0;
  if constexpr (kRoundsFour<V> && R != Result::kFloats) {
    for (; done + 2 * V::kLanes <= args.columns; done += 2 * V::kLanes) {
      const ColumnScaler<V, A, R, AllLanes<V>> left(args, done, {}),
          right(args, done + V::kLanes, {});
      const auto store_rows = [&](int64_t upper, int64_t lower) {
        rounder.store_four(bytes(upper, done), bytes(lower, done), [&](int i) {
          return (i % 2 == 0 ? left : right)(i < 2 ? upper : lower);
        });
      };
      for (int64_t row = 1; row < args.rows; row += 2) store_rows(row - 1, row);
      if (args.rows % 2 != 0) store_rows(args.rows - 1, args.rows - 1);
    }
  }
  for_each_vector<V>(args.columns - done, [&](int64_t i, auto lanes) {
    const int64_t c = done + i;
    const ColumnScaler<V, A, R, decltype(lanes)> scaled(args, c, lanes);
#pragma GCC unroll 2
    for (int64_t row = 0; row < args.rows; ++row) {
      if constexpr (R == Result::kFloats) {
        lanes.store(static_cast<float*>(args.y[row]) + args.y_offset + c, scaled(row));
      } else {
        rounder.store(bytes(row, c), scaled(row), lanes.count);
      }
    }
  });
}

template <typename V>
[[gnu::flatten]] void round_floats(const RequantizeArgs& arguments) {
  const RequantizeArgs args = arguments;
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

/// `AllUint8` promises that operands and results are uint8, and that nothing repeats.
template <typename V, bool Multiplies, bool AllUint8>
EDGEWISE_INLINE void scaled_binary_rows(const ScaledBinaryArgs args) {
  Rounder<V, uint8_t> rounder(args.zero_point);
  rounder.include(args.clamp.low * args.multiplier, args.clamp.high * args.multiplier);
  for (int64_t row = 0; row < args.rows; ++row) {
    const void *a = args.a.rows[row], *b = args.b.rows[row];
    void* y = args.y[row];
    const auto result = [&](int64_t i, auto lanes) {
      const auto load = [&](const ScaledRows& x, const void* data) -> Float<V> {
        const auto* floats = static_cast<const float*>(data);
        const auto* bytes = static_cast<const uint8_t*>(data);
        if (!AllUint8 && x.is_float) return x.repeats ? V::splat(*floats) : lanes.load(floats + i);
        if (!AllUint8 && x.repeats)
          return V::splat(static_cast<float>(*bytes - x.zero_point) * x.scale);
        return real_values<V>(bytes + i, lanes.count, x.scale, x.zero_point);
      };
      const Float<V> left = load(args.a, a), right = load(args.b, b);
      return Multiplies ? left * right : left + right;
    };
    if (!AllUint8 && args.gives_floats) {
      for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
        lanes.store(static_cast<float*>(y) + i, clamp_exactly<V>(result(i, lanes), args.clamp));
      });
    } else {
      rounder.store_row(static_cast<uint8_t*>(y), args.columns,
                        [&](int64_t i, auto lanes) { return result(i, lanes) * args.multiplier; });
    }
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
    rounder.store_row(static_cast<T*>(args.y[row]), args.columns,
                      [&](int64_t i, auto lanes) { return lanes.load(x + i) / args.scale; });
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

template <typename V>
[[gnu::flatten]] void lookup(const LookupArgs& args) {
  const typename V::Table table(args.table);
  for (int64_t row = 0; row < args.rows; ++row) {
    table.look_up(static_cast<uint8_t*>(args.y[row]), static_cast<const uint8_t*>(args.x[row]),
                  args.columns);
  }
}

}  // namespace edgewise::cpu::micro
