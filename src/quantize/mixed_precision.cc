// Each site, and each layer's weights, is rounded alone in a float graph to see what noise that
// puts into the outputs. Such noises are independent, so their powers add, and a greedy choice by
// noise removed for each unit of cost is close to the cheapest.
#include "quantize/mixed_precision.h"

#include <cmath>

#include "passes/pipeline.h"
#include "quantize/error_meter.h"

namespace edgewise::quant {
namespace {

/// The work that measuring a whole model, and all its parts one by one, may take.
constexpr int64_t kMacsForWhole = 150'000'000'000;
constexpr int64_t kMacsForParts = 800'000'000'000;

// Without a budget, a site is raised only while the outputs are noisy, if it causes a good part of
// that, and if the model stays an integer model. It becomes float, which a CPU runs faster than 16
// bits.
constexpr double kHarmlessError = 0.07;
constexpr double kFragileShare = 0.1;
constexpr double kLeastInt8Share = 0.9;

/// Something that can get more bits.
struct Part {
  bool is_site;
  size_t index;
  /// What it adds to the outputs' noise ratio, at its present bits.
  double noise = 0;

  int& bits(Precisions& precisions) const {
    return is_site ? precisions.activations[index].bits : precisions.weights[index].bits;
  }
};

int next_bits(const Part& part, int bits) {
  if (part.is_site) return bits == 8 ? 16 : kFloatBits;
  return bits == 4 ? 8 : kFloatBits;
}

class Search {
 public:
  Search(Assembler& assembler, Precisions& precisions, const Workbench& bench)
      : assembler_(assembler),
        sites_(assembler.sites()),
        precisions_(precisions),
        bench_(bench),
        macs_(count_macs(assembler.graph())),
        meter_(assembler.graph(), bench, std::clamp<int64_t>(kMacsForWhole / macs_, 8, 32)) {}

  double meet(double error_budget) {
    const double allowed = error_budget * error_budget;
    double noise = measure();
    if (noise > allowed) measure_parts(true);
    while (noise > allowed && !parts_.empty()) {
      const double goal = predicted_noise() * allowed / noise;
      do {
        raise(*std::ranges::max_element(parts_, {}, [&](const Part& part) { return merit(part); }));
      } while (!parts_.empty() && predicted_noise() > goal);
      noise = measure();
    }
    return noise;
  }

  double raise_the_worst() {
    const double noise = measure();
    if (noise <= kHarmlessError * kHarmlessError) return noise;
    measure_parts(false);
    double left = std::max(noise, predicted_noise());
    const Precisions before = precisions_;
    std::ranges::stable_sort(parts_, std::greater(), [&](const Part& part) { return merit(part); });
    for (const Part& part : parts_) {
      if (left <= kHarmlessError * kHarmlessError || part.noise < kFragileShare * left) continue;
      Precisions trial = precisions_;
      part.bits(trial) = kFloatBits;
      if (lost_macs(trial) > 0 && trial.int8_macs(sites_) < kLeastInt8Share * macs_) continue;
      precisions_ = trial;
      left -= part.noise;
    }
    const double after = measure();
    if (after < (1 - kFragileShare) * noise) return after;
    precisions_ = before;
    return noise;
  }

 private:
  double measure() { return meter_.noise(canonicalize(assembler_.assemble(precisions_).graph)); }

  void measure_parts(bool with_weights) {
    for (size_t i = 0; i < sites_.sites.size(); ++i) {
      if (!precisions_.activations[i].is_fixed) parts_.push_back({true, i});
    }
    for (size_t i = 0; i < sites_.layers.size() && with_weights; ++i) {
      if (!precisions_.weights[i].is_fixed) parts_.push_back({false, i});
    }
    const int64_t count = std::ssize(parts_);
    for (int64_t i = 0; i < count; ++i) {
      Precisions alone(sites_, kFloatBits, kFloatBits);
      Part& part = parts_[i];
      part.bits(alone) = part.bits(precisions_);
      if (part.is_site) alone.activations[part.index].is_fixed = true;
      const int64_t samples = std::clamp<int64_t>(kMacsForParts / count / macs_, 1, 8);
      part.noise = meter_.noise(assembler_.assemble(alone).graph, samples);
      bench_.progress("finding fragile layers", static_cast<double>(i + 1) / count);
    }
  }

  double predicted_noise() const {
    double sum = 0;
    for (const Part& part : parts_) sum += part.noise;
    return sum;
  }

  Precisions raised(const Part& part) const {
    Precisions result = precisions_;
    part.bits(result) = next_bits(part, part.bits(result));
    return result;
  }

  int64_t lost_macs(const Precisions& trial) const {
    return precisions_.int8_macs(sites_) - trial.int8_macs(sites_);
  }

  /// Noise for each unit of cost. The cost is the MACs that leave the integer kernels, and a few
  /// more for each element that grows.
  double merit(const Part& part) const {
    constexpr int64_t kMacsPerElement = 16;
    const Graph& graph = assembler_.graph();
    const ValueId value =
        part.is_site ? sites_.sites[part.index].value
                     : graph.nodes[sites_.layers[part.index].node].inputs[weighted::kWeights];
    return part.noise / (lost_macs(raised(part)) + kMacsPerElement * graph.type(value).count());
  }

  /// `part` is one of parts_, and leaves them once it is float.
  void raise(Part& part) {
    int& bits = part.bits(precisions_);
    const int more = next_bits(part, bits);
    part.noise *= std::exp2(2 * (bits - more));
    bits = more;
    if (more == kFloatBits) parts_.erase(parts_.begin() + (&part - parts_.data()));
  }

  Assembler& assembler_;
  const Sites& sites_;
  Precisions& precisions_;
  const Workbench& bench_;
  int64_t macs_;
  OutputMeter meter_;
  std::vector<Part> parts_;
};

}  // namespace

double raise_fragile_layers(Assembler& assembler, Precisions& precisions, const Workbench& bench,
                            std::optional<double> error_budget) {
  Search search(assembler, precisions, bench);
  return error_budget ? search.meet(*error_budget) : search.raise_the_worst();
}

}  // namespace edgewise::quant
