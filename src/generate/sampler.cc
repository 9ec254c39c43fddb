#include "generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace edgewise {

Sampler::Sampler(const Sampling& sampling) : sampling_(sampling), random_(sampling.seed) {
  require<InputError>(sampling.max_tokens >= 0, "max_tokens must be 0 or more, not {}",
                      sampling.max_tokens);
  require<InputError>(sampling.temperature >= 0 && sampling.temperature < HUGE_VAL,
                      "the temperature must be 0 or more, not {}", sampling.temperature);
  require<InputError>(sampling.top_k >= 0, "top_k must be 0 or more, not {}", sampling.top_k);
  require<InputError>(sampling.top_p > 0 && sampling.top_p <= 1,
                      "top_p must be above 0 and at most 1, not {}", sampling.top_p);
}

int32_t Sampler::choose(std::span<const float> logits) {
  int32_t best = 0;
  float largest = -INFINITY;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] <= largest) [[likely]]
      continue;
    largest = logits[best = id];
    if (std::isnan(largest)) break;
  }
  require<InvalidModelError>(std::isfinite(largest), "the model gives logits that are not finite");
  if (sampling_.temperature == 0) return best;

  choices_.clear();
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    choices_.push_back(
        {std::exp(static_cast<float>((logits[id] - largest) / sampling_.temperature)), id});
  }
  narrow();
  double left = static_cast<double>(random_() >> 11) * 0x1p-53 * total_weight();
  for (const Choice& choice : choices_) {
    left -= choice.weight;
    if (left < 0) return choice.id;
  }
  return best;
}

void Sampler::narrow() {
  const auto is_likelier = [](const Choice& a, const Choice& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  };
  if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(choices_)) {
    std::ranges::partial_sort(choices_, choices_.begin() + sampling_.top_k, is_likelier);
    choices_.resize(sampling_.top_k);
  }
  if (sampling_.top_p == 1) return;
  const double total = total_weight();
  // All below this together weigh less than what is to be cut, so they need no sorting.
  const double least = (1 - sampling_.top_p) * total / static_cast<double>(choices_.size());
  std::erase_if(choices_, [&](const Choice& choice) { return choice.weight < least; });
  std::ranges::sort(choices_, is_likelier);
  size_t count = 0;
  for (double sum = 0; count < choices_.size() && sum < sampling_.top_p * total;)
    sum += choices_[count++].weight;
  choices_.resize(count);
}

double Sampler::total_weight() const {
  double total = 0;
  for (const Choice& choice : choices_) total += choice.weight;
  return total;
}

}  // namespace edgewise
