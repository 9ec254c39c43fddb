// The choice as a PBQP. Unit i is variable i, and its candidates are the options. A tensor with one
// reader is an edge. A tensor with several is a variable of its own between them and the producer,
// whose options are the layouts that it exists in; that charges each conversion once.
#include "plan/lower.h"

#include "plan/pbqp.h"

namespace edgewise {
namespace {

constexpr double kImpossible = 1e15;
constexpr size_t kMaxSharedLayouts = 4;
constexpr size_t kMaxRunnersUp = 3;

/// The layouts in which a tensor exists.
struct Storage {
  Layout stored;
  std::optional<Layout> shared;
};

class Chooser {
 public:
  Chooser(const Units& units, const Access& access) : units_(units), access_(access) {
    for (const Unit& unit : units.list) {
      Pbqp::Costs costs;
      for (const Candidate& candidate : unit.candidates)
        costs.push_back(candidate.step.nanoseconds);
      problem_.add_variable(std::move(costs));
    }
    for (size_t i = 0; i < units.list.size(); ++i) {
      if (!units.list[i].value) continue;
      const size_t readers = units.readers[*units.list[i].value].size();
      if (readers == 1) connect_to_reader(i);
      if (readers > 1) connect_to_readers(i);
    }
  }

  Choices choose() const {
    const std::vector<size_t> picks = problem_.solve().choices;
    Choices choices{{}, problem_.total(picks)};
    for (size_t i = 0; i < units_.list.size(); ++i) {
      Choice& choice = choices.list.emplace_back(Choice{units_.list[i].candidates[picks[i]]});
      choice.candidate.step.runners_up = runners_up(i, picks);
      if (const auto it = storages_.find(i); it != storages_.end()) {
        choice.shared_layout = it->second.options[picks[it->second.variable]].shared;
      }
    }
    return choices;
  }

 private:
  struct Storages {
    size_t variable;
    std::vector<Storage> options;
  };

  /// For each candidate of a reader, the price of its input `input`, stored in `layout`.
  Pbqp::Costs read_prices(size_t reader, size_t input, const Layout& layout) const {
    const Unit& unit = units_.list[reader];
    Pbqp::Costs prices;
    for (const Candidate& candidate : unit.candidates) {
      prices.push_back(access_.read_price(unit, candidate.step, input, layout));
    }
    return prices;
  }

  /// Lowers the prices of a collecting reader where `producer` can write into its place.
  void allow_placement(const Step& producer, size_t reader, size_t input,
                       Pbqp::Costs& prices) const {
    const Unit& unit = units_.list[reader];
    for (size_t i = 0; i < prices.size() && unit.kind == Unit::Kind::kCollect; ++i) {
      if (const auto placed = access_.placement(producer, unit, unit.candidates[i].step, input)) {
        prices[i] = std::min(prices[i], placed->second);
      }
    }
  }

  void connect_to_reader(size_t producer) {
    const Unit& unit = units_.list[producer];
    const auto [reader, input] = units_.readers[*unit.value][0];
    const std::vector<Layout> layouts = stored_layouts(unit);
    Pbqp::Matrix by_layout, by_candidate;
    for (const Layout& layout : layouts) by_layout.push_back(read_prices(reader, input, layout));
    for (const Candidate& candidate : unit.candidates) {
      const auto layout = std::ranges::find(layouts, candidate.step.output().layout);
      by_candidate.push_back(by_layout[layout - layouts.begin()]);
      allow_placement(candidate.step, reader, input, by_candidate.back());
    }
    problem_.connect(producer, reader, by_candidate);
  }

  /// Layouts of `value` that some reader would like.
  std::vector<Layout> wanted_layouts(ValueId value) const {
    std::vector<Layout> layouts;
    for (const auto& [reader, input] : units_.readers[value]) {
      const Unit& unit = units_.list[reader];
      const Source& source = unit.inputs[input];
      if (unit.kind != Unit::Kind::kKernel || !units_.is_whole(source)) continue;
      for (const Candidate& candidate : unit.candidates) {
        const auto layout = candidate.step.inputs[input].layout.through(source.view.inverse());
        if (layout && layouts.size() < kMaxSharedLayouts) add_new(layouts, {*layout});
      }
    }
    return layouts;
  }

  void connect_to_readers(size_t producer) {
    const Unit& unit = units_.list[producer];
    const std::vector<Layout> wanted = wanted_layouts(*unit.value);
    std::vector<Storage> options;
    Pbqp::Costs conversions;
    for (const Layout& stored : stored_layouts(unit)) {
      options.push_back({stored});
      conversions.push_back(0);
      for (const Layout& shared : wanted) {
        if (shared == stored) continue;
        options.push_back({stored, shared});
        conversions.push_back(access_.copy_price(units_.graph.type(*unit.value), stored, shared));
      }
    }
    const size_t variable = problem_.add_variable(conversions);

    Pbqp::Matrix matches;
    for (const Candidate& candidate : unit.candidates) {
      Pbqp::Costs& row = matches.emplace_back();
      for (const Storage& option : options) {
        row.push_back(option.stored == candidate.step.output().layout ? 0 : kImpossible);
      }
    }
    problem_.connect(producer, variable, matches);
    for (const auto& [reader, input] : units_.readers[*unit.value]) {
      problem_.connect(variable, reader, storage_prices(unit, options, reader, input));
    }
    storages_[producer] = {variable, std::move(options)};
  }

  Pbqp::Matrix storage_prices(const Unit& producer, const std::vector<Storage>& options,
                              size_t reader, size_t input) const {
    Pbqp::Matrix matrix;
    Pbqp::Costs unshared;
    for (const Storage& option : options) {
      if (!option.shared) {
        unshared = read_prices(reader, input, option.stored);
        const auto stores_it = [&](const Candidate& c) {
          return c.step.output().layout == option.stored;
        };
        allow_placement(std::ranges::find_if(producer.candidates, stores_it)->step, reader, input,
                        unshared);
      }
      Pbqp::Costs& prices = matrix.emplace_back(
          option.shared ? read_prices(reader, input, *option.shared) : unshared);
      for (size_t i = 0; i < prices.size(); ++i) prices[i] = std::min(prices[i], unshared[i]);
    }
    return matrix;
  }

  /// The next best candidates of a unit, while all other units keep their choices.
  std::vector<RunnerUp> runners_up(size_t index, const std::vector<size_t>& picks) const {
    const Unit& unit = units_.list[index];
    const Pbqp::Costs totals = problem_.costs_given(index, picks);
    const Step& winner = unit.candidates[picks[index]].step;
    const double winners_conversions = totals[picks[index]] - winner.nanoseconds;
    std::vector<RunnerUp> others;
    for (size_t i = 0; i < totals.size(); ++i) {
      if (i == picks[index] || totals[i] >= kImpossible / 2) continue;
      const Step& step = unit.candidates[i].step;
      others.push_back({step.kernel, describe_layout(step.output()), step.nanoseconds,
                        totals[i] - step.nanoseconds - winners_conversions, step.measured});
    }
    std::ranges::stable_sort(others, {}, [](const RunnerUp& other) {
      return other.nanoseconds + other.conversion_nanoseconds;
    });
    others.resize(std::min(others.size(), kMaxRunnersUp));
    return others;
  }

  const Units& units_;
  const Access& access_;
  Pbqp problem_;
  std::map<size_t, Storages> storages_;  ///< By producer.
};

}  // namespace

Choices choose(const Units& units, const Access& access) { return Chooser(units, access).choose(); }

}  // namespace edgewise
