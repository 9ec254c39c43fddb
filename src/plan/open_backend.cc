#include "plan/open_backend.h"

namespace edgewise {
namespace {

/// Gives each symbol a prime of its own, or else the least multiple of that which the guards allow.
std::vector<int64_t> generic_symbols(Symbols& symbols) {
  constexpr std::array<int64_t, 8> kPrimes = {37, 41, 43, 47, 53, 59, 61, 67};
  constexpr std::array<int64_t, 4> kSmallPrimes = {11, 7, 5, 3};
  constexpr int64_t kLargestFactor = 1024;
  std::vector<int64_t> values = symbols.typical_symbols();
  const auto tries = [&](size_t i, int64_t value) {
    try {
      std::vector<int64_t> tried = symbols.with_symbol(values, i, value);
      if (!SizeValues(symbols, tried).are_admitted()) return false;
      values = std::move(tried);
      return true;
    } catch (const UnsupportedError&) {
      return false;
    }
  };
  for (size_t i = 0, used = 0; i < values.size(); ++i) {
    if (symbols.variables()[i].replacement) continue;
    const int64_t prime = kPrimes[used++ % kPrimes.size()], typical = values[i];
    // A size that is divided on its way, as by strides, must not come down to 1.
    int64_t factor =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(typical / prime, 1)));
    while (factor <= kLargestFactor * typical && !tries(i, prime * factor)) factor *= 2;
    if (values[i] != typical || tries(i, typical + 1)) continue;
    for (const int64_t small : kSmallPrimes) {
      if (tries(i, small)) break;
    }
  }
  return values;
}

bool is_open(const Step& step) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (is_open(step.operand(i).shape()) || step.operand(i).layout.is_open()) return true;
  }
  return false;
}

}  // namespace

OpenBackend::OpenBackend(const Backend& backend, Symbols& symbols)
    : backend_(backend), generic_(symbols, generic_symbols(symbols)) {}

std::vector<Candidate> OpenBackend::candidates(const Request& request) const {
  Request generic = request;
  generic.step = with_sizes(request.step, std::cref(generic_));
  std::vector<Layout> known;
  for (std::vector<Layout>& offers : generic.offers) {
    known.insert(known.end(), offers.begin(), offers.end());
    for (Layout& offer : offers) offer = with_sizes(offer, generic_);
  }

  std::vector<Candidate> candidates;
  for (Candidate& candidate : backend_.candidates(generic)) {
    Step& step = candidate.step;
    step.op = request.step.op;
    bool is_reopened = true;
    for (size_t i = 0; i < step.operand_count(); ++i) {
      Operand& operand = step.operand(i);
      operand.type = request.step.operand(i).type;
      if (!is_open(operand.shape())) continue;
      const std::optional<Layout> layout = reopened(operand.layout, operand.shape(), known);
      is_reopened = is_reopened && layout && !operand.packed_shape;
      if (layout) operand.layout = *layout;
    }
    const std::optional<double> nanoseconds = is_reopened ? estimate(step) : std::nullopt;
    if (!nanoseconds) continue;
    step.nanoseconds = *nanoseconds;
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

std::optional<double> OpenBackend::estimate(const Step& step) const {
  const std::optional<double> generic = backend_.estimate(with_sizes(step, std::cref(generic_)));
  if (!generic || !is_open(step)) return generic;
  if (const auto typical = backend_.estimate(at_typical_sizes(step))) return typical;
  const Size count = step.output().type.count();
  return *generic * static_cast<double>(count.typical() + 1) /
         static_cast<double>(generic_(count) + 1);
}

std::optional<Layout> OpenBackend::reopened(const Layout& layout, const Shape& shape,
                                            std::span<const Layout> known) const {
  const Size count = element_count(shape);
  const auto fits = [&](const Layout& open) {
    return open.count() == count && with_sizes(open, generic_) == layout;
  };
  std::vector<Layout> layouts = {Layout::identity(count), Layout::channels_last(shape)};
  layouts.insert(layouts.end(), known.begin(), known.end());
  if (const auto same = std::ranges::find_if(layouts, fits); same != layouts.end()) return *same;

  Sizes factors = to_sizes(shape);
  for (const Layout& each : layouts) {
    for (const Mode& mode : each.modes()) factors.push_back(mode.extent);
  }
  std::erase_if(factors, [&](Size size) { return !size.is_open() || generic_(size) < 2; });
  std::ranges::stable_sort(factors, std::greater<>(), std::cref(generic_));
  Modes modes = layout.modes();
  for (Mode& mode : modes) {
    const int64_t extent = mode.extent;
    const auto factor =
        std::ranges::find_if(factors, [&](Size size) { return extent % generic_(size) == 0; });
    if (factor != factors.end()) mode.extent = *factor * (extent / generic_(*factor));
  }
  const Layout open = Layout(modes).compacted();
  return fits(open) ? std::optional(open) : std::nullopt;
}

}  // namespace edgewise
