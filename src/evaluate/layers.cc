#include "evaluate/layers.h"

#include <cmath>

#include "base/shape.h"
#include "edgewise/interrupt.h"
#include "evaluate/difference.h"

namespace edgewise::evaluation {
namespace {

/// The sums for a straight line through points.
struct LineFit {
  void add(double x, double y) {
    // Sums about the first point lose no digits to a large mean.
    if (count++ == 0) std::tie(first_x, first_y) = std::pair(x, y);
    x -= first_x, y -= first_y;
    sum_x += x, sum_y += y;
    xx += x * x, xy += x * y, yy += y * y;
  }
  /// The sum of the squares of what the line leaves of y.
  double residual() const {
    if (count == 0) return 0;
    const double spread_x = xx - sum_x * sum_x / count, both = xy - sum_x * sum_y / count;
    return std::max(yy - sum_y * sum_y / count - (spread_x > 0 ? both * both / spread_x : 0), 0.0);
  }

  double count = 0, first_x = 0, first_y = 0, sum_x = 0, sum_y = 0, xx = 0, xy = 0, yy = 0;
};

/// The noise that is left once each channel of `b` has the scale and the zero that suit `a` best.
double fitted_noise(const TracedTensor& a, const TracedTensor& b, int64_t channels,
                    int64_t stride) {
  constexpr int64_t kFewestPoints = 4;
  const int64_t count = std::ssize(a.values);
  if (count < kFewestPoints * channels) return INFINITY;
  std::vector<LineFit> lines(channels);
  for (int64_t i = 0; i < count; ++i) {
    lines[a.positions[i] / stride % channels].add(b.values[i], a.values[i]);
  }
  double noise = 0;
  for (const LineFit& line : lines) noise += line.residual();
  return noise * count / (count - 2 * channels);  // Any line goes through two points.
}

/// A quantized model holds integers, and its channels may have been equalized or smoothed.
double layer_sqnr_db(const TracedTensor& a, const TracedTensor& b, bool is_rescaled) {
  constexpr float kMask = 1e9;
  double signal = 0, noise = 0;
  for (size_t i = 0; i < a.values.size(); ++i) {
    const double expected = a.values[i], error = b.values[i] - expected;
    if (std::abs(expected) >= kMask && a.values[i] == b.values[i]) continue;
    signal += expected * expected;
    noise += error * error;
  }
  if (is_rescaled && std::isfinite(noise)) {
    noise = std::min({noise, fitted_noise(a, b, 1, 1), fitted_noise(a, b, a.shape.back(), 1)});
    if (a.shape.size() > 2) {
      const int64_t stride = element_count(std::span(a.shape).subspan(2));
      noise = std::min(noise, fitted_noise(a, b, a.shape[1], stride));
    }
  }
  return sqnr_db(noise, signal);
}

/// Tools derive a name by adding to its end, as in "Conv_1_quant", but "Conv_12" is another node.
bool are_namesakes(const TracedTensor& a, const TracedTensor& b) {
  const auto extends = [](std::string_view name, std::string_view stem) {
    return name.starts_with(stem) && (name == stem || std::isalnum(name[stem.size()] & 0xFF) == 0);
  };
  return std::ranges::any_of(a.sources, [&](const std::string& ours) {
    return std::ranges::any_of(b.sources, [&](const std::string& theirs) {
      return extends(ours, theirs) || extends(theirs, ours);
    });
  });
}

/// The SQNR of each tensor of `reference` that has a counterpart. The likeliest pairs are made
/// first.
std::vector<std::optional<double>> paired_sqnrs(const Trace& reference, const Trace& other) {
  // Any two results of a ReLU are alike by a few dB.
  constexpr double kLeadOfNameDb = 6, kLeastWithoutNameDb = 10;
  struct Pairing {
    size_t a, b;
    double sqnr_db, merit;
  };
  std::vector<Pairing> pairings;
  for (size_t i = 0; i < reference.tensors.size(); ++i) {
    stop_if_interrupted();
    for (size_t j = 0; j < other.tensors.size(); ++j) {
      const TracedTensor &a = reference.tensors[i], &b = other.tensors[j];
      if (element_count(a.shape) != element_count(b.shape)) continue;
      const double db = layer_sqnr_db(a, b, reference.is_quantized || other.is_quantized);
      if (are_namesakes(a, b) && (a.shape == b.shape || db >= kLeastWithoutNameDb)) {
        pairings.push_back({i, j, db, db + kLeadOfNameDb});
      } else if (db >= kLeastWithoutNameDb) {
        pairings.push_back({i, j, db, db});
      }
    }
  }
  std::ranges::stable_sort(pairings, std::greater(), &Pairing::merit);

  // A pair counts only if neither side has a better one, lest a leftover stand in for a fused
  // layer.
  std::vector<std::optional<double>> sqnrs(reference.tensors.size());
  std::vector<double> best_of_a(sqnrs.size(), -INFINITY),
      best_of_b(other.tensors.size(), -INFINITY);
  for (const auto& [a, b, db, merit] : pairings) {
    if (merit >= best_of_a[a] && merit >= best_of_b[b]) sqnrs[a] = db;
    best_of_a[a] = std::max(best_of_a[a], merit);
    best_of_b[b] = std::max(best_of_b[b], merit);
  }
  return sqnrs;
}

}  // namespace

std::vector<LayerDifference> compare_layers(const Trace& reference, const Trace& other) {
  // Errors under a tenth of the worst do not matter, nor does the rounding of float32.
  constexpr double kMarginDb = 20, kRoundingDb = 90;
  const std::vector<std::optional<double>> sqnrs = paired_sqnrs(reference, other);
  std::vector<LayerDifference> layers;
  std::vector<double> passed_on;
  double ceiling = kRoundingDb;
  for (size_t i = 0; i < sqnrs.size(); ++i) {
    const TracedTensor& tensor = reference.tensors[i];
    double input = kMostDb;
    for (const size_t before : tensor.inputs) input = std::min(input, passed_on[before]);
    passed_on.push_back(sqnrs[i].value_or(input));
    if (!sqnrs[i]) continue;
    layers.push_back({tensor.sources[0], tensor.op, passed_on[i], input});
    ceiling = std::min(ceiling, std::max(passed_on[i], 0.0) + kMarginDb);
  }
  for (LayerDifference& layer : layers) {
    layer.drop_db = std::max(std::min(layer.input_sqnr_db, ceiling) - layer.sqnr_db, 0.0);
  }
  return layers;
}

}  // namespace edgewise::evaluation
