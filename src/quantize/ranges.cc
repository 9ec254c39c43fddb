#include "quantize/ranges.h"

#include <bit>
#include <numeric>

namespace edgewise::quant {
namespace {

using Bins = std::span<const Histogram::Bin>;

double steps_of(int bits) { return std::exp2(bits) - 1; }

Range percentile_range(Bins bins, Range extent, double percentile) {
  double all = 0;
  for (const Histogram::Bin& bin : bins) all += bin.count;
  const int tails = extent.low < 0 && extent.high > 0 ? 2 : 1;
  const double spare = all * (1 - percentile / 100) / tails;
  const auto first_kept = [&](auto bin, const auto& end, double extreme) {
    const auto start = bin;
    for (double dropped = bin->count; dropped <= spare && bin + 1 != end;)
      dropped += (++bin)->count;
    return bin == start ? extreme : bin->value;
  };
  return {std::min(0.0, first_kept(bins.begin(), bins.end(), extent.low)),
          std::max(0.0, first_kept(bins.rbegin(), bins.rend(), extent.high))};
}

double squared_error(Bins bins, Range range, int bits) {
  const double step = (range.high - range.low) / steps_of(bits);
  const double rounding = step * step / 12;
  double sum = 0;
  for (const auto& [value, width, count] : bins) {
    const double clipped = value - std::clamp(value, range.low, range.high);
    // What lies within half a step of 0 rounds to it, which matters for a sparse tensor.
    const bool vanishes = std::abs(value) < step / 2;
    sum += count * (clipped * clipped + (vanishes ? value * value : rounding));
  }
  return sum;
}

/// Moves one end at a time, in steps of 3%, down to a 256th of the extreme.
Range least_error_range(Bins bins, Range extent, int bits) {
  constexpr int kSteps = 183;
  Range best = extent;
  double least = squared_error(bins, best, bits);
  for (const auto end : {&Range::high, &Range::low, &Range::high}) {
    Range trial = best;
    for (int step = 0; step < kSteps && extent.*end != 0; ++step) {
      trial.*end = extent.*end * std::pow(0.97, step);
      const double error = squared_error(bins, trial, bits);
      if (error < least) best = trial;
      least = std::min(least, error);
    }
  }
  return best;
}

/// By how much the most extreme values exceed the one after them, on average. `bin` is the first.
template <typename Iterator>
double mean_excess(Iterator bin, const Iterator& end) {
  constexpr double kTailValues = 8;
  double count = 0, sum = 0;
  for (; bin + 1 != end && count + bin->count <= kTailValues; ++bin) {
    count += bin->count;
    sum += bin->count * bin->value;
  }
  return count == 0 ? 0 : std::abs(sum / count - bin->value);
}

/// Among as many new values as were seen, about one lies beyond each extreme. That matters in a
/// tensor with few values, such as a pooled one. So an end that clips nothing moves out, to where
/// an exponential tail's clipping and everyone's rounding cost the least together.
Range with_headroom(Bins bins, Range extent, Range range, int bits) {
  double count = 0;
  for (const Histogram::Bin& bin : bins) count += bin.count;
  const double rounding_slope =
      count * (range.high - range.low) / (6 * std::pow(steps_of(bits), 2));
  const auto headroom = [&](double tail) {
    return 2 * tail > rounding_slope ? tail * std::log(2 * tail / rounding_slope) : 0;
  };
  if (range.high == extent.high && range.high > 0) {
    range.high += headroom(mean_excess(bins.rbegin(), bins.rend()));
  }
  if (range.low == extent.low && range.low < 0) {
    range.low -= headroom(mean_excess(bins.begin(), bins.end()));
  }
  return range;
}

/// The counts of the magnitudes other than 0, in equal cells from 0 to `largest`.
std::vector<double> magnitudes(Bins bins, double largest, int64_t cells) {
  std::vector<double> counts(cells);
  const auto cell_of = [&](double x) {
    return std::clamp(static_cast<int64_t>(x / largest * cells), int64_t{0}, cells - 1);
  };
  for (const auto& [value, width, count] : bins) {
    if (value == 0) continue;
    const int64_t first = cell_of(std::abs(value) - width / 2);
    const int64_t last = cell_of(std::abs(value) + width / 2);
    for (int64_t cell = first; cell <= last; ++cell) counts[cell] += count / (last - first + 1);
  }
  return counts;
}

/// The Kullback-Leibler divergence between the counts, saturated at cell `kept`, and the first
/// `kept` of them at a resolution of `levels`.
double divergence(std::span<const double> counts, int64_t kept, int64_t levels) {
  const double inside = std::accumulate(counts.begin(), counts.begin() + kept, 0.0);
  const double outside = std::accumulate(counts.begin() + kept, counts.end(), 0.0);
  constexpr double kNearlyNever = 1e-12;
  double sum = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t first = level * kept / levels, end = (level + 1) * kept / levels;
    double mass = 0, occupied = 0;
    for (int64_t cell = first; cell < end; ++cell) {
      mass += counts[cell];
      occupied += counts[cell] > 0 ? 1 : 0;
    }
    for (int64_t cell = first; cell < end; ++cell) {
      const double p = (counts[cell] + (cell == kept - 1 ? outside : 0)) / (inside + outside);
      const double q = counts[cell] > 0 ? mass / occupied / inside : kNearlyNever;
      if (p > 0) sum += p * std::log(p / q);
    }
  }
  return sum;
}

Range entropy_range(Bins bins, Range extent, int bits) {
  constexpr int64_t kCells = 2048;
  const int64_t levels = int64_t{1} << (extent.low < 0 && extent.high > 0 ? bits - 1 : bits);
  const double largest = std::max(-extent.low, extent.high);
  const std::vector<double> counts = magnitudes(bins, largest, kCells);
  const double all = std::accumulate(counts.begin(), counts.end(), 0.0);
  int64_t best = kCells;
  double least = HUGE_VAL;
  for (int64_t kept = kCells; kept >= levels; kept -= 8) {
    // A lone spike diverges from nothing, however much was saturated into it.
    if (std::accumulate(counts.begin() + kept, counts.end(), 0.0) > all / 100) break;
    const double loss = divergence(counts, kept, levels);
    if (loss < least) best = kept;
    least = std::min(least, loss);
  }
  const double limit = largest * static_cast<double>(best) / kCells;
  return {std::max(extent.low, -limit), std::min(extent.high, limit)};
}

}  // namespace

bool Histogram::add(std::span<const float> values) {
  // As integers, floats are ordered by size, and negative ones are the highest if unsigned.
  int32_t highest = 0;
  uint32_t lowest = 0x8000'0000;
  for (const float value : values) {
    highest = std::max(highest, std::bit_cast<int32_t>(value));
    lowest = std::max(lowest, std::bit_cast<uint32_t>(value));
  }
  const double low = std::bit_cast<float>(lowest), high = std::bit_cast<float>(highest);
  if (!std::isfinite(low) || !std::isfinite(high)) return false;
  extent_ = {std::min(extent_.low, low), std::max(extent_.high, high)};
  for (const float value : values) ++counts_[std::bit_cast<uint32_t>(value) >> 16];
  return true;
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> bins;
  for (uint32_t index = 0; index < counts_.size(); ++index) {
    if (counts_[index] == 0) continue;
    const double first = std::bit_cast<float>(index << 16);
    const double last = std::bit_cast<float>(index << 16 | 0xFFFF);
    const double middle =
        first == 0 ? 0 : std::clamp((first + last) / 2, extent_.low, extent_.high);
    bins.push_back({middle, std::abs(last - first), static_cast<double>(counts_[index])});
  }
  std::ranges::sort(bins, {}, &Bin::value);
  return bins;
}

double Histogram::share_outside(Range range) const {
  double outside = 0, all = 0;
  for (const Bin& bin : bins()) {
    all += bin.count;
    if (bin.value < range.low || bin.value > range.high) outside += bin.count;
  }
  return all == 0 ? 0 : outside / all;
}

Range choose_range(const Histogram& histogram, int bits, RangeMethod method, double percentile) {
  const Range extent = histogram.extent();
  if (method == RangeMethod::kMinMax || extent.low == extent.high) return extent;
  const std::vector<Histogram::Bin> bins = histogram.bins();
  if (method == RangeMethod::kEntropy) return entropy_range(bins, extent, bits);
  if (method == RangeMethod::kEnhanced) {
    return with_headroom(bins, extent, least_error_range(bins, extent, bits), bits);
  }
  const Range range = percentile_range(bins, extent, percentile);
  return range.low == range.high ? extent : range;
}

Affine affine_for(Range range, int bits) {
  // Products of two scales must stay well within what a float can hold.
  constexpr double kLeastWidth = 1e-12;
  if (range.high - range.low < kLeastWidth) range = {0, 1};
  const double steps = steps_of(bits);
  double zero_point = std::round(-range.low / (range.high - range.low) * steps);
  if (range.low < 0) zero_point = std::max(zero_point, 1.0);
  if (range.high > 0) zero_point = std::min(zero_point, steps - 1);
  return {static_cast<float>((range.high - range.low) / steps), static_cast<int32_t>(zero_point)};
}

Range range_of(const Affine& affine, int bits) {
  return {(-0.5 - affine.zero_point) * affine.scale,
          (steps_of(bits) + 0.5 - affine.zero_point) * affine.scale};
}

}  // namespace edgewise::quant
