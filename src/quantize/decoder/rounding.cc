#include "quantize/decoder/rounding.h"

#include <numeric>

#include "base/float16.h"
#include "quantize/runner.h"

namespace edgewise::quant {
namespace {

/// The levels of one block.
struct Levels {
  Levels(float step, int bits)
      : scale(step),
        inverse(std::isnormal(step) ? 1 / step : 0),
        lowest(-static_cast<float>(1 << (bits - 1))) {}

  float nearest(float x) const {
    constexpr float kRounder = 0x1.8p23F;
    const float level = x * inverse, above = level > lowest ? level : lowest;
    return (above < -lowest - 1 ? above : -lowest - 1) + kRounder - kRounder;
  }

  float scale, inverse, lowest;
};

float plain_scale(std::span<const float> block, int bits) {
  const float extreme = std::ranges::max(block, {}, [](float x) { return std::abs(x); });
  return extreme / Levels(1, bits).lowest;
}

float best_scale(std::span<const float> block, const float* importance, int bits) {
  const float plain = plain_scale(block, bits);
  float best = plain, least = INFINITY;
  for (int percent = 112; percent >= 76; percent -= 3) {
    const Levels levels(plain * static_cast<float>(percent) / 100, bits);
    std::array<float, blocks::kSize> errors;
    for (int64_t i = 0; i < blocks::kSize; ++i) {
      const float error = block[i] - levels.nearest(block[i]) * levels.scale;
      errors[i] = importance[i] * error * error;
    }
    const float error = std::reduce(errors.begin(), errors.end());
    if (error < least) best = levels.scale;
    least = std::min(least, error);
  }
  return best;
}

/// Block weights whose scales are chosen, and whose codes are filled in one by one.
class Coder {
 public:
  Coder(const Matrix& weights, int bits, const Workers& workers,
        const std::function<float(std::span<const float>, int64_t first)>& choose_scale)
      : bits_(bits), depth_(weights.columns()) {
    const Tensor scales({DType::kFloat32, {weights.rows(), depth_ / blocks::kSize}});
    in_parallel(workers.pool, weights.rows(), [&](int64_t row) {
      for (int64_t k = 0; k < depth_; k += blocks::kSize) {
        scales.data<float>()[(row * depth_ + k) / blocks::kSize] =
            choose_scale(weights[row].subspan(k, blocks::kSize), k);
      }
    });
    parts_ =
        blocks::with_scales(Tensor({DType::kUint8, {weights.rows(), depth_ * bits / 8}}), scales);
    codes_ = parts_[0].data<uint8_t>();
    scales_ = parts_[1].data<uint16_t>();
    factors_ = parts_[2].data<float>();
  }

  /// Stores the level that is nearest to `target`, and gives that. Threads may not share a row.
  float round(int64_t row, int64_t k, float target) const {
    const int64_t i = row * depth_ + k;
    const Levels levels(float16_value(scales_[i / blocks::kSize]) * factors_[row], bits_);
    const float level = levels.nearest(target);
    codes_[i * bits_ / 8] |= static_cast<int>(level - levels.lowest) << (i * bits_ % 8);
    return level * levels.scale;
  }

  BlockWeights result() const { return {bits_, parts_}; }

 private:
  int bits_;
  int64_t depth_;
  blocks::Weights parts_;
  uint8_t* codes_;
  const uint16_t* scales_;
  const float* factors_;
};

/// A few tokens, above all the first, have huge activations, and would be all that counts.
void limit_tokens(const Matrix& inputs, const Matrix& errors) {
  constexpr float kMostOverMedian = 3;
  for (const Matrix& judged : {inputs, errors}) {
    std::vector<float> sizes(judged.rows());
    for (int64_t i = 0; i < judged.rows(); ++i) {
      sizes[i] = std::sqrt(
          std::transform_reduce(judged[i].begin(), judged[i].end(), judged[i].begin(), 0.0F));
    }
    std::vector<float> sorted = sizes;
    std::ranges::nth_element(sorted, sorted.begin() + judged.rows() / 2);
    const float most = kMostOverMedian * sorted[judged.rows() / 2];
    for (int64_t i = 0; i < judged.rows() && most > 0; ++i) {
      if (sizes[i] <= most) continue;
      for (const Matrix& each : {inputs, errors}) {
        for (float& x : each[i]) x *= most / sizes[i];
      }
    }
  }
}

/// With H = inputs^T inputs = L L^T, the error of a row e of weights is |L^T e + g|^2.
struct Objective {
  /// Of the inputs, from the least energy to the most. The columns below are in this order.
  std::vector<int64_t> order;
  Matrix l;
  /// For each row of the weights.
  Matrix g;
};

Objective objective_of(const Matrix& inputs, const Matrix& errors, const Workers& workers) {
  constexpr int64_t kTokensAtOnce = 2048;
  const int64_t depth = inputs.columns(), outputs = errors.columns();
  const Matrix moments(depth + outputs, depth), sorted(depth + outputs, depth);
  for (int64_t first = 0; first < inputs.rows(); first += kTokensAtOnce) {
    const int64_t count = std::min(kTokensAtOnce, inputs.rows() - first);
    const Matrix x = inputs.part(first, count);
    add_product(moments.part(0, depth), 1, transposed(x), x, workers);
    add_product(moments.part(depth, outputs), 1, transposed(errors.part(first, count)), x, workers);
  }
  std::vector<int64_t> order(depth);
  std::iota(order.begin(), order.end(), 0);
  const auto energy = [&](int64_t k) { return moments[k][k]; };
  std::ranges::stable_sort(order, {}, energy);
  in_parallel(workers.pool, sorted.rows(), [&](int64_t row) {
    const std::span<float> from = moments[row < depth ? order[row] : row];
    std::ranges::transform(order, sorted[row].begin(), [&](int64_t k) { return from[k]; });
  });

  // The fewer the tokens, the less their correlations are trusted.
  const float doubt = 0.01F + 0.5F * static_cast<float>(depth) / static_cast<float>(inputs.rows());
  std::vector<float> damping(depth);
  for (int64_t k = 0; k < depth; ++k) {
    sorted[k][k] += damping[k] = doubt * (sorted[k][k] + 0.1F * energy(order[depth / 2])) + 1e-20F;
  }
  factor_and_solve(sorted, damping, workers);
  return {std::move(order), sorted.part(0, depth), sorted.part(depth, outputs)};
}

}  // namespace

BlockWeights round_to_nearest(const Matrix& weights, int bits, const Workers& workers) {
  const Coder coder(weights, bits, workers, [&](std::span<const float> block, int64_t) {
    return plain_scale(block, bits);
  });
  in_parallel(workers.pool, weights.rows(), [&](int64_t row) {
    for (int64_t k = 0; k < weights.columns(); ++k) coder.round(row, k, weights[row][k]);
  });
  return coder.result();
}

BlockWeights round_with_feedback(const Matrix& weights, int bits, const Matrix& inputs,
                                 const Matrix& errors, const Workers& workers) {
  constexpr int64_t kPanel = 128;
  limit_tokens(inputs, errors);
  const Objective objective = objective_of(inputs, errors, workers);
  const Matrix &l = objective.l, &g = objective.g;
  std::vector<float> importance(weights.columns());
  for (int64_t k = 0; k < weights.columns(); ++k)
    importance[objective.order[k]] = l[k][k] * l[k][k];
  const Coder coder(weights, bits, workers, [&](std::span<const float> block, int64_t first) {
    return best_scale(block, &importance[first], bits);
  });

  const Matrix lost(weights.rows(), kPanel);
  for (int64_t end = weights.columns(); end > 0; end -= kPanel) {
    const int64_t first = std::max<int64_t>(end - kPanel, 0);
    in_parallel(workers.pool, weights.rows(), [&](int64_t row) {
      float* owed = g[row].data();
      for (int64_t k = end - 1; k >= first; --k) {
        const float* shares = l[k].data();
        const float weight = weights[row][objective.order[k]];
        const float error =
            weight - coder.round(row, objective.order[k], weight + owed[k] / shares[k]);
        for (int64_t j = first; j < k; ++j) owed[j] += error * shares[j];
        lost[row][k - first] = error;
      }
    });
    add_product(g.part(0, g.rows(), 0, first), 1, lost.part(0, lost.rows(), 0, end - first),
                l.part(first, end - first, 0, first), workers);
  }
  return coder.result();
}

}  // namespace edgewise::quant
