#pragma once

#include <random>

#include "edgewise/generator.h"

namespace edgewise {

/// Chooses tokens by their logits. A seed gives the same draws with every standard library.
class Sampler {
 public:
  /// Throws an InputError if an option is out of range.
  explicit Sampler(const Sampling& sampling);

  /// Of equal logits, the first counts as the likelier.
  int32_t choose(std::span<const float> logits);

 private:
  struct Choice {
    float weight;
    int32_t id;
  };

  /// Leaves the choices that top_k and top_p allow.
  void narrow();
  double total_weight() const;

  Sampling sampling_;
  std::mt19937_64 random_;
  std::vector<Choice> choices_;
};

}  // namespace edgewise
