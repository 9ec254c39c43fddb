#pragma once

#include <cmath>

#include "edgewise/quantize.h"
#include "quantize/decoder/matrix.h"
#include "quantize/runner.h"

namespace edgewise::quant {

/// Compares a language model's predictions with the float model's, and with the text.
class QualityMeter {
 public:
  /// Both have a row of logits for each of `tokens`. The last is not used, since no token follows
  /// it.
  void add(const Matrix& logits, const Matrix& exact, std::span<const int64_t> tokens,
           ThreadPool& pool) {
    const size_t first = positions_.size();
    positions_.resize(first + tokens.size() - 1);
    in_parallel(pool, tokens.size() - 1, [&](int64_t i) {
      const std::span<const float> own = logits[i], wanted = exact[i];
      const auto best = std::ranges::max_element(own),
                 best_wanted = std::ranges::max_element(wanted);
      double total = 0, total_wanted = 0, gap = 0;
      for (size_t id = 0; id < own.size(); ++id) {
        const float weight = std::exp(wanted[id] - *best_wanted);
        total += std::exp(own[id] - *best);
        total_wanted += weight;
        if (weight > 0) gap += weight * (wanted[id] - *best_wanted - (own[id] - *best));
      }
      positions_[first + i] = {gap / total_wanted + std::log(total / total_wanted),
                               *best + std::log(total) - own[tokens[i + 1]],
                               best - own.begin() == best_wanted - wanted.begin()};
    });
  }

  DecoderQuality quality() const {
    const auto mean = [&](auto member) {
      double sum = 0;
      for (const Position& position : positions_) sum += position.*member;
      return sum / static_cast<double>(positions_.size());
    };
    return {mean(&Position::divergence), std::exp(mean(&Position::surprise)),
            mean(&Position::agrees)};
  }

 private:
  struct Position {
    double divergence;
    double surprise;
    bool agrees;
  };

  std::vector<Position> positions_;
};

}  // namespace edgewise::quant
