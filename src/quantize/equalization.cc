#include "quantize/equalization.h"

#include <numeric>

namespace edgewise::quant {
namespace {

// As shares of the largest channel's.
constexpr float kSilent = 1.0F / 128;
constexpr float kTiny = 1e-6F;

double square(double x) { return x * x; }

/// The extremes and the energy of each channel of a tensor.
struct ChannelStatistics {
  explicit ChannelStatistics(int64_t channels) : low(channels), high(channels), energy(channels) {}

  /// Takes a matrix with a column for each channel.
  void add(std::span<const float> matrix) {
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

  std::vector<float> low;
  std::vector<float> high;
  std::vector<double> energy;  ///< The sum of squares.
  int64_t rows = 0;
};

/// Models the rounding noise in a layer's output, for given factors on its input channels.
class LayerNoise {
 public:
  explicit LayerNoise(const Layer& layer) : filters_(layer.weights.shape()) {
    const Tensor weights = layer.weights.dense();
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

  double signal(const ChannelStatistics& input) const {
    return std::inner_product(gains_.begin(), gains_.end(), input.energy.begin(), 0.0);
  }

  double of_input(const ChannelStatistics& input, std::span<const float> factors, int bits) const {
    float low = 0, high = 0;
    for (size_t c = 0; c < factors.size(); ++c) {
      low = std::min(low, input.low[c] * factors[c]);
      high = std::max(high, input.high[c] * factors[c]);
    }
    const double energy = square((high - low) / (std::exp2(bits) - 1)) / 12 * input.rows;
    double noise = 0;
    for (size_t c = 0; c < factors.size(); ++c) {
      // Rounding cannot do worse than to erase a channel.
      noise += gains_[c] * std::min(energy / square(factors[c]), input.energy[c]);
    }
    return noise;
  }

  double of_weights(const ChannelStatistics& input, std::span<const float> factors,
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

/// Scales `values` so that the largest is 1, and raises the smallest to `least`.
void normalize(std::vector<float>& values, float least) {
  const float largest = std::ranges::max(values);
  for (float& value : values) value = largest > 0 ? std::max(value / largest, least) : 1;
}

/// Scaling a channel up gives it more of the tensor's steps, and its weights fewer of their
/// filter's. This gives the factors for several balances between the two.
std::vector<std::vector<float>> propose_factors(std::span<const ChannelStatistics> statistics,
                                                std::span<const double> gains) {
  // For each channel, the largest share that it takes of the range of any of the tensors.
  const size_t channels = gains.size();
  std::vector<float> ranges(channels), own(channels), norms(channels);
  for (const ChannelStatistics& tensor : statistics) {
    for (size_t c = 0; c < channels; ++c) own[c] = std::max(tensor.high[c], -tensor.low[c]);
    normalize(own, kTiny);
    for (size_t c = 0; c < channels; ++c) ranges[c] = std::max(ranges[c], own[c]);
  }
  for (size_t c = 0; c < channels; ++c) norms[c] = std::sqrt(gains[c]);
  normalize(norms, kTiny);

  // A channel that was nearly silent in calibration may not always be, so it is stretched only so
  // far. One that is narrow but has large weights, such as scores beside boxes, is not silent.
  float loudest = 0;
  for (size_t c = 0; c < channels; ++c) loudest = std::max(loudest, ranges[c] * norms[c]);
  for (size_t c = 0; c < channels; ++c) {
    ranges[c] = std::max(ranges[c], kSilent * std::min(1.0F, loudest / norms[c]));
  }
  normalize(norms, kSilent);

  // factor = norm^a / range^b. With a = b = 1/2 this is cross-layer equalization and SmoothQuant.
  constexpr std::array<std::pair<float, float>, 7> kExponents = {
      {{0, 0.25}, {0, 0.5}, {0, 0.75}, {0, 1}, {0.25, 0.75}, {0.5, 0.5}, {0.75, 0.25}}};
  std::vector<std::vector<float>> proposals;
  for (const auto& [a, b] : kExponents) {
    std::vector<float>& each = proposals.emplace_back(channels);
    for (size_t c = 0; c < channels; ++c) each[c] = std::pow(norms[c], a) / std::pow(ranges[c], b);
  }
  return proposals;
}

struct Factors {
  std::vector<float> values;
  /// The power of the readers' rounding noise as a share of their signal's, without and with them.
  double noise_before = 0;
  double noise_after = 0;
};

/// The proposal with the least modelled noise. `statistics` has an entry for each member.
Factors choose_factors(const Placement& placement, const ChannelGroup& group,
                       std::span<const ChannelStatistics> statistics,
                       const QuantizeOptions& options) {
  std::vector<std::pair<LayerNoise, const ChannelStatistics*>> readers;
  std::vector<int64_t> macs;
  std::vector<const ChannelStatistics*> unread;
  for (size_t i = 0; i < group.size(); ++i) {
    const std::vector<size_t>& layers = placement.points[group[i].point].layers;
    if (layers.empty()) unread.push_back(&statistics[i]);
    for (const size_t layer : layers) {
      readers.emplace_back(placement.layers[layer], &statistics[i]);
      macs.push_back(placement.layers[layer].macs);
    }
  }
  if (readers.empty()) return {};
  const LayerNoise& largest = readers[std::ranges::max_element(macs) - macs.begin()].first;

  const auto noise = [&](std::span<const float> factors) {
    double total = 0;
    const auto add = [&](double power, double signal) {
      total += signal != 0 ? power / signal : 0;
    };
    for (const auto& [layer, x] : readers) {
      add(layer.of_input(*x, factors, options.activation_bits), layer.signal(*x));
      add(layer.of_weights(*x, factors, options.weight_bits), layer.signal(*x));
    }
    // A tensor that no layer reads is judged by the group's largest layer, which it reaches later.
    for (const ChannelStatistics* x : unread) {
      add(largest.of_input(*x, factors, options.activation_bits), largest.signal(*x));
    }
    return total;
  };
  Factors best{std::vector<float>(largest.gains().size(), 1)};
  best.noise_before = best.noise_after = noise(best.values);
  for (const std::vector<float>& factors : propose_factors(statistics, largest.gains())) {
    const double after = noise(factors);
    if (after < best.noise_after) best = {factors, best.noise_before, after};
  }
  return best;
}

/// For each member of each group.
std::vector<std::vector<ChannelStatistics>> observe_channels(const Subject& subject,
                                                             const Placement& placement,
                                                             std::span<const ChannelGroup> groups,
                                                             const Context& context) {
  // Factors need only be roughly right, so a large model shows them on some of the samples.
  constexpr int64_t kMacsToSpend = 400'000'000'000, kLeastSamples = 16;
  const std::vector<int64_t> samples =
      spread(context.data.calibration, std::max(kLeastSamples, kMacsToSpend / placement.macs));

  std::vector<std::vector<ChannelStatistics>> statistics(groups.size());
  std::vector<Probe> probes;
  std::vector<ChannelStatistics*> observers;  // For each probe.
  for (size_t i = 0; i < groups.size(); ++i) {
    statistics[i].assign(groups[i].size(), ChannelStatistics(groups[i][0].channels.count));
    for (size_t j = 0; j < groups[i].size(); ++j) {
      probes.push_back({Probe::Kind::kPoint, groups[i][j].point, groups[i][j].channels});
      observers.push_back(&statistics[i][j]);
    }
  }
  const auto runner = subject.runner(Edits(placement), Fidelity::kValues, probes);
  context.for_samples("equalizing", samples, [&](std::span<const Tensor> inputs) {
    const Runner::Results& seen = runner->run(inputs);
    in_parallel(context.pool, seen.size(), [&](size_t i) {
      for (const Tensor& each : seen[i]) observers[i]->add(floats_of(each));
    });
  });
  return statistics;
}

/// How factors get into a tensor, from the cheapest way to the dearest.
enum class Way : uint8_t { kInherited, kFolded, kFusedMul, kSeparateMul };

Way way_into(const Placement& placement, const GroupMember& member) {
  const Graph& graph = placement.graph;
  const QdqPoint& point = placement.points[member.point];
  if (!point.is_stored) return Way::kSeparateMul;
  const Node& node = *graph.producer(point.value);
  if (placement.layer_of.contains(&node)) {
    const bool is_all_scaled = node.inputs.size() <= weighted::kResidual || member.inherits;
    if (placement.layers[placement.layer_of.at(&node)].is_shared) return Way::kFusedMul;
    return is_all_scaled && has_homogeneous_activation(node) ? Way::kFolded : Way::kFusedMul;
  }
  if (node.op == Op::kLayerNorm && graph.constant(node.inputs[weighted::kWeights]) != nullptr &&
      graph.constant(node.inputs[weighted::kBias]) != nullptr) {
    return placement.limits.has_fixed_norms ? Way::kFusedMul : Way::kFolded;
  }
  return member.inherits ? Way::kInherited : Way::kSeparateMul;
}

/// A Mul that takes a step of its own must remove most of a noise that matters.
bool pays(const Factors& factors, Way dearest, const QuantizeOptions& options) {
  const double left = factors.noise_after / factors.noise_before;
  // An NPU would round the tensor before it multiplies.
  if (dearest > Way::kFolded && !options.target.empty()) return false;
  if (dearest == Way::kSeparateMul) return left < 0.25 && factors.noise_before > 1e-3;
  return left < (dearest == Way::kFusedMul ? 0.8 : 0.95);
}

/// Those of `node` in `edits`, which start as copies of its own. LayerNorm's scale and bias stand
/// where a layer's weights and bias do.
Parameters& parameters_of(const Node& node, Edits& edits) {
  const auto copy = [&](size_t i) {
    return edits.placement.graph.constant(node.inputs[i])->copy();
  };
  if (!edits.parameters.contains(&node))
    edits.parameters[&node] = {{copy(weighted::kWeights)}, {copy(weighted::kBias)}};
  return edits.parameters[&node];
}

void divide_inputs(const Tensor& weights, std::span<const float> factors) {
  const Filters filters(weights.shape());
  std::vector<float> per_tap;
  for (const float factor : factors) per_tap.insert(per_tap.end(), filters.taps, factor);
  for (int64_t filter = 0; filter < filters.count; ++filter) {
    const float* factor = &per_tap[filters.first_input(filter) * filters.taps];
    for (float& weight : filters.row(weights, filter)) weight /= *factor++;
  }
}

void multiply_outputs(const Parameters& parameters, std::span<const float> factors) {
  for (const Tensor& values : {parameters.weights.values, parameters.bias.values}) {
    const size_t length = values.count() / factors.size();
    for (size_t c = 0; c < factors.size(); ++c) {
      for (float& x : std::span(values.data<float>() + c * length, length)) x *= factors[c];
    }
  }
}

/// What is done to one QDQ point. Most have no factors.
struct Scaling {
  std::vector<float> factors;
  Way way = Way::kInherited;
};

Edits edits_for(const Placement& placement, std::span<const Scaling> scalings) {
  Edits edits(placement);
  for (size_t i = 0; i < scalings.size(); ++i) {
    const auto& [factors, way] = scalings[i];
    if (factors.empty()) continue;
    const QdqPoint& point = placement.points[i];
    if (way > Way::kFolded) edits.points[i].factors = factors;
    if (way == Way::kFolded)
      multiply_outputs(parameters_of(*placement.graph.producer(point.value), edits), factors);
    for (const size_t layer : point.layers)
      divide_inputs(parameters_of(placement.layers[layer].node, edits).weights.values, factors);
  }
  return edits;
}

}  // namespace

Edits equalize(const Subject& subject, const Placement& placement, const Context& context) {
  const Graph& graph = placement.graph;
  std::vector<ChannelGroup> groups = find_channel_groups(placement);
  std::erase_if(groups, [&](const ChannelGroup& group) {
    const Node* first = graph.producer(root_of(graph, placement.points[group[0].point].value));
    const bool is_smoothing = first != nullptr && first->op.is(Op::kLayerNorm, Op::kAttention);
    return !(is_smoothing ? context.options.smooth : context.options.equalize);
  });
  if (groups.empty()) return Edits(placement);

  const auto statistics = observe_channels(subject, placement, groups, context);
  std::vector<Scaling> scalings(placement.points.size());
  in_parallel(context.pool, groups.size(), [&](size_t i) {
    const Factors factors = choose_factors(placement, groups[i], statistics[i], context.options);
    Way dearest = Way::kInherited;
    for (const GroupMember& each : groups[i])
      dearest = std::max(dearest, way_into(placement, each));
    if (factors.noise_before == 0 || !pays(factors, dearest, context.options)) return;
    for (const GroupMember& member : groups[i]) {
      scalings[member.point] = {factors.values, way_into(placement, member)};
    }
  });
  return edits_for(placement, scalings);
}

}  // namespace edgewise::quant
