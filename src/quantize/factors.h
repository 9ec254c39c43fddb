// Chooses the factors by which a group's channels are scaled.
#pragma once

#include "quantize/channel_groups.h"

namespace edgewise::quant {

/// The extremes and the energy of each channel of a tensor.
struct ChannelStatistics {
  explicit ChannelStatistics(int64_t channels) : low(channels), high(channels), energy(channels) {}

  /// Takes a matrix with a column for each channel.
  void add(std::span<const float> matrix);

  std::vector<float> low;
  std::vector<float> high;
  std::vector<double> energy;  ///< The sum of squares.
  int64_t rows = 0;
};

struct Factors {
  std::vector<float> values;
  /// The power of the readers' rounding noise as a share of their signal's, without and with them.
  double noise_before = 0;
  double noise_after = 0;
};

/// Scaling a channel up gives it more of the tensor's 256 steps, and its weights fewer of their
/// filter's. This tries several balances between the two, and keeps the one with the least noise.
/// `statistics` has an entry for each member.
Factors choose_factors(const Graph& graph, const Sites& sites, const ChannelGroup& group,
                       std::span<const ChannelStatistics> statistics, int activation_bits,
                       int weight_bits);

}  // namespace edgewise::quant
