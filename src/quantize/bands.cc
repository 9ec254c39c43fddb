#include "quantize/bands.h"

#include <cmath>
#include <map>

namespace edgewise::quant {
namespace {

/// The ratio of the standard deviations of neighbouring bands. Within it, a shared 8-bit scale
/// leaves each channel over 20 dB.
constexpr double kBandWidth = 8;
/// Channels under this share of the widest are pruned, and what is left of them means nothing.
constexpr double kPrunedShare = 1e-9;
/// One output in this many may get a band by chance.
constexpr double kOddsOfChance = 100;

/// The weakest features of an embedding trail off from the others, where another unit would leave a
/// gap. This drops those of the narrowest tenth that no gap sets apart.
void drop_tail(std::vector<size_t>& channels, const auto& deviation) {
  constexpr double kGap = 4;
  std::ranges::stable_sort(channels, {}, deviation);
  const auto last = channels.begin() + std::ssize(channels) / 10;
  auto first = last;
  while (first != channels.begin() && kGap * deviation(first[-1]) > deviation(*first)) --first;
  channels.erase(first, last);
}

}  // namespace

double signal_power(double count, double sum, double squares) {
  // The lower bound leaves room for rounding in values that do not vary at all.
  return std::clamp(10 * (squares - sum * sum / count), 1e-6 * squares, squares);
}

void BandFinder::Values::add(const Values& more) {
  count += more.count;
  nonzero += more.nonzero;
  sum += more.sum;
  magnitudes += more.magnitudes;
  squares += more.squares;
  are_shares = are_shares && more.are_shares;
}

double BandFinder::Values::rms() const { return count > 0 ? std::sqrt(squares / count) : 0; }

double BandFinder::Values::deviation() const {
  return count > 1 ? std::sqrt(std::max(squares - sum * sum / count, 0.0) / count) : 0;
}

/// A channel that is constant, or at rest for seven values in eight, does not show its range.
bool BandFinder::Values::is_idle() const {
  return deviation() <= 1e-4 * rms() || 8 * magnitudes * magnitudes < count * squares;
}

void BandFinder::add(const Tensor& output) {
  ++samples_;
  for (int64_t i = 0; i < output.count(); ++i) {
    const double x = output.get(i);
    if (std::abs(x) < kMaskedValue) {
      values_[channels_.of_element[i]].add(
          {1, x != 0 ? 1.0 : 0.0, x, std::abs(x), x * x, x >= 0 && x <= 1});
    }
  }
}

/// The greatest standard deviation. Offsets hide errors too, but they count only where they dwarf
/// the median channel, since the offsets of logits are their signal.
double BandFinder::widest_spread(std::vector<Values> quantities) {
  constexpr double kDwarfs = 16;
  std::erase_if(quantities, [](const Values& each) { return each.squares == 0; });
  if (quantities.empty()) return 0;
  std::ranges::sort(quantities, {}, &Values::rms);
  const double offset = quantities.back().rms() / kDwarfs;
  const double deviation = std::ranges::max(quantities, {}, &Values::deviation).deviation();
  const bool dwarfs = offset > quantities[(quantities.size() - 1) / 2].rms();
  return dwarfs ? std::max(deviation, offset) : deviation;
}

std::vector<Band> BandFinder::bands() const {
  // Probabilities are one quantity, the last, since those of rare classes are small in the same
  // unit. Each other channel is its own.
  using Kind = OutputChannels::Kind;
  const size_t probabilities = values_.size();
  std::vector<Values> quantities(probabilities + 1);
  std::vector<size_t> quantity_of(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    const Kind kind = channels_.kinds[i];
    quantity_of[i] = kind == Kind::kSquashed && values_[i].are_shares ? probabilities : i;
    quantities[quantity_of[i]].add(values_[i]);
  }

  const double widest = widest_spread(quantities);
  std::vector<size_t> judged;
  for (size_t i = 0; i < probabilities; ++i) {
    if (channels_.kinds[i] != Kind::kLabel && !quantities[i].is_idle()) judged.push_back(i);
  }
  drop_tail(judged, [&](size_t i) { return quantities[i].deviation(); });
  judged.push_back(probabilities);

  std::map<int, Band> by_level;
  std::vector<Band*> band_of(quantities.size());
  for (const size_t i : judged) {
    const Values& values = quantities[i];
    if (values.nonzero < 2 || values.deviation() <= kPrunedShare * widest) continue;
    // By chance, n values lie r times closer than usual about once in r^(n-1) channels. The zeros
    // that a ReLU leaves are no evidence.
    const double chance =
        std::pow(kOddsOfChance * static_cast<double>(values_.size()), 1 / (values.nonzero - 1));
    const double level = std::log(widest / (chance * values.deviation())) / std::log(kBandWidth);
    if (level < 1) continue;
    band_of[i] = &by_level[i == probabilities ? 0 : static_cast<int>(level)];
    band_of[i]->power += signal_power(values.count, values.sum, values.squares) / samples_;
  }

  for (int64_t i = 0; i < std::ssize(channels_.of_element); ++i) {
    if (Band* band = band_of[quantity_of[channels_.of_element[i]]]) band->elements.push_back(i);
  }
  std::vector<Band> bands;
  bands.reserve(by_level.size());
  for (auto& [level, band] : by_level) bands.push_back(std::move(band));
  return bands;
}

}  // namespace edgewise::quant
