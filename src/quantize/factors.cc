#include "quantize/factors.h"

#include <cmath>

#include "quantize/filters.h"

namespace edgewise::quant {
namespace {

// As shares of the largest channel's.
constexpr float kSilent = 1.0F / 128;
constexpr float kTiny = 1e-6F;

double square(double x) { return x * x; }

/// What the noise model needs to know of a layer's weights.
class Reader {
 public:
  Reader(const Graph& graph, const Node& layer) : filters_(graph, layer) {
    const Tensor weights = graph.constant(layer.inputs[weighted::kWeights])->dense();
    gains_.resize(filters_.groups * filters_.inputs);
    for (int64_t filter = 0; filter < filters_.count; ++filter) {
      const float* weight = filters_.row(weights, filter).data();
      double* gain = &gains_[filters_.first_input(filter)];
      const bool is_kept = filters_.groups > 1 || filter % ceil_div(filters_.count, kMostKept) == 0;
      if (is_kept) kept_.push_back(filter);
      for (int64_t input = 0; input < filters_.inputs; ++input) {
        float peak = 0;
        for (int64_t tap = 0; tap < filters_.taps; ++tap, ++weight) {
          gain[input] += square(*weight);
          peak = std::max(peak, std::abs(*weight));
        }
        if (is_kept) peaks_.push_back(peak);
      }
    }
  }

  /// For each input channel, the power that the output gets from a unit of its power.
  const std::vector<double>& gains() const { return gains_; }

  /// The noise that rounding the weights adds to the output.
  double weight_noise(const ChannelStatistics& input, std::span<const float> factors,
                      int bits) const {
    double noise = 0;
    const float* peak = peaks_.data();
    for (const int64_t filter : kept_) {
      float largest = 0;
      double energy = 0;
      for (int64_t c = filters_.first_input(filter), end = c + filters_.inputs; c < end; ++c) {
        largest = std::max(largest, *peak++ / factors[c]);
        energy += input.energy[c] * square(factors[c]);
      }
      noise += square(largest / (std::exp2(bits - 1) - 1)) / 12 * energy;
    }
    return noise * static_cast<double>(filters_.taps * filters_.count) / std::ssize(kept_);
  }

 private:
  /// So many filters stand for all of them.
  static constexpr int64_t kMostKept = 128;

  Filters filters_;
  std::vector<double> gains_;
  std::vector<int64_t> kept_;
  std::vector<float> peaks_;  ///< The largest tap of each input of each kept filter.
};

/// The noise that rounding `input` adds to the output of a reader with these gains.
double activation_noise(const ChannelStatistics& input, std::span<const double> gains,
                        std::span<const float> factors, int bits) {
  float low = 0, high = 0;
  for (size_t c = 0; c < factors.size(); ++c) {
    low = std::min(low, input.low[c] * factors[c]);
    high = std::max(high, input.high[c] * factors[c]);
  }
  const double energy = square((high - low) / (std::exp2(bits) - 1)) / 12 * input.rows;
  double noise = 0;
  for (size_t c = 0; c < factors.size(); ++c) {
    // Rounding cannot do worse than to erase a channel.
    noise += gains[c] * std::min(energy / square(factors[c]), input.energy[c]);
  }
  return noise;
}

class NoiseModel {
 public:
  NoiseModel(const Graph& graph, const Sites& sites, const ChannelGroup& group,
             std::span<const ChannelStatistics> statistics) {
    int64_t most_macs = -1;
    for (size_t i = 0; i < statistics.size(); ++i) {
      for (const size_t index : sites.sites[group.members[i].site].layers) {
        const Layer& layer = sites.layers[index];
        if (layer.macs > most_macs) main_reader_ = readers_.size();
        most_macs = std::max(most_macs, layer.macs);
        paths_.push_back({&statistics[i], readers_.size(), true});
        readers_.emplace_back(graph, graph.nodes[layer.node]);
      }
    }
    for (size_t i = 0; i < statistics.size() && !readers_.empty(); ++i) {
      if (sites.sites[group.members[i].site].layers.empty()) {
        paths_.push_back({&statistics[i], main_reader_, false});
      }
    }
  }

  bool has_readers() const { return !readers_.empty(); }
  const std::vector<double>& main_gains() const { return readers_[main_reader_].gains(); }

  double noise(std::span<const float> factors, int activation_bits, int weight_bits) const {
    double total = 0;
    for (const auto& [input, index, is_direct] : paths_) {
      const Reader& reader = readers_[index];
      double signal = 0;
      for (size_t c = 0; c < factors.size(); ++c) signal += reader.gains()[c] * input->energy[c];
      if (signal == 0) continue;
      total += activation_noise(*input, reader.gains(), factors, activation_bits) / signal;
      if (is_direct) total += reader.weight_noise(*input, factors, weight_bits) / signal;
    }
    return total;
  }

 private:
  /// A tensor that no layer reads is judged by the group's largest layer, which it reaches later.
  struct Path {
    const ChannelStatistics* input;
    size_t reader;
    bool is_direct;
  };

  std::vector<Reader> readers_;
  size_t main_reader_ = 0;
  std::vector<Path> paths_;
};

/// Scales `values` so that the largest is 1, and raises the smallest to `least`.
void normalize(std::vector<float>& values, float least) {
  const float largest = std::ranges::max(values);
  for (float& value : values) value = largest > 0 ? std::max(value / largest, least) : 1;
}

/// For each channel, the largest share that it takes of the range of any of the tensors.
std::vector<float> relative_ranges(std::span<const ChannelStatistics> statistics) {
  std::vector<float> shared(statistics[0].low.size()), own(shared.size());
  for (const ChannelStatistics& tensor : statistics) {
    for (size_t c = 0; c < own.size(); ++c) own[c] = std::max(tensor.high[c], -tensor.low[c]);
    normalize(own, kTiny);
    for (size_t c = 0; c < own.size(); ++c) shared[c] = std::max(shared[c], own[c]);
  }
  return shared;
}

/// A channel that was nearly silent in calibration may not always be, so it is stretched only so
/// far. One that is narrow but has large weights, such as scores beside boxes, is not silent.
void widen_silent_channels(std::vector<float>& ranges, std::span<const float> norms) {
  float loudest = 0;
  for (size_t c = 0; c < ranges.size(); ++c) loudest = std::max(loudest, ranges[c] * norms[c]);
  for (size_t c = 0; c < ranges.size(); ++c) {
    ranges[c] = std::max(ranges[c], kSilent * std::min(1.0F, loudest / norms[c]));
  }
}

}  // namespace

void ChannelStatistics::add(std::span<const float> matrix) {
  const size_t width = low.size();
  for (size_t start = 0; start < matrix.size(); start += width, ++rows) {
    for (size_t c = 0; c < width; ++c) {
      const float x = matrix[start + c];
      low[c] = x < low[c] ? x : low[c];
      high[c] = x > high[c] ? x : high[c];
      energy[c] += square(x);
    }
  }
}

Factors choose_factors(const Graph& graph, const Sites& sites, const ChannelGroup& group,
                       std::span<const ChannelStatistics> statistics, int activation_bits,
                       int weight_bits) {
  const NoiseModel model(graph, sites, group, statistics);
  std::vector<float> ranges = relative_ranges(statistics);
  Factors best{std::vector<float>(ranges.size(), 1)};
  if (!model.has_readers()) return best;
  best.noise_before = best.noise_after = model.noise(best.values, activation_bits, weight_bits);

  std::vector<float> norms(ranges.size());
  for (size_t c = 0; c < norms.size(); ++c) norms[c] = std::sqrt(model.main_gains()[c]);
  normalize(norms, kTiny);
  widen_silent_channels(ranges, norms);
  normalize(norms, kSilent);

  // factor = norm^a / range^b. With a = b = 1/2 this is cross-layer equalisation and SmoothQuant.
  constexpr std::array<std::pair<float, float>, 7> kExponents = {
      {{0, 0.25}, {0, 0.5}, {0, 0.75}, {0, 1}, {0.25, 0.75}, {0.5, 0.5}, {0.75, 0.25}}};
  std::vector<float> factors(ranges.size());
  for (const auto& [a, b] : kExponents) {
    for (size_t c = 0; c < factors.size(); ++c) {
      factors[c] = std::pow(norms[c], a) / std::pow(ranges[c], b);
    }
    const double noise = model.noise(factors, activation_bits, weight_bits);
    if (noise < best.noise_after) best = {factors, best.noise_before, noise};
  }
  return best;
}

}  // namespace edgewise::quant
