// The parts of a comparison between two sides, A and B.
#pragma once

#include "edgewise/compare.h"
#include "formats/timings/json.h"
#include "report/table.h"

namespace edgewise {

inline constexpr double kConfidence = 0.99;

/// The time of B over that of A, with a confidence interval. Too few samples leave the interval
/// open: from 0 to infinity.
struct Ratio {
  double estimate = 1;
  double low = 0;
  double high = 0;

  /// Whether the interval excludes 1, and the estimate is more than the fraction `floor` from it.
  bool is_a_difference(double floor) const;
};

// Both take trimmed means of logarithms (Yuen's method), so a few disturbed timings do no harm.

/// From at least one ratio, each measured independently of the others.
Ratio ratio_of_blocks(std::span<const double> ratios);

/// From two series of consecutive runs. Neighbouring runs share the machine's load and clock, so
/// each series is cut into a few stretches, and only their medians count as samples.
Ratio ratio_of_series(std::span<const double> a, std::span<const double> b);

/// What a step or an operator takes on each side, or all those of a kind.
struct Gap {
  std::string_view kind;
  /// Its position on each side. Empty if that side has no counterpart, and in a sum.
  std::optional<size_t> in_a;
  std::optional<size_t> in_b;
  double a = 0;
  double b = 0;

  double size() const { return b - a; }
};

/// Adds each of `gaps` to the one of its kind among `sums`, or else to a new one.
std::vector<Gap> sum_by_kind(std::span<const Gap> gaps, std::vector<Gap> sums = {});

void sort_widest_first(std::vector<Gap>& gaps);

/// How the gaps of one comparison are printed.
struct GapFormat {
  /// "ms" or "cycles".
  std::string unit;
  std::function<std::string(double)> number;
  /// The title of the kinds in a table, and their key in JSON.
  std::string_view kind_title;
  std::string_view kind_key;
  /// The cells that name a gap's step or operator.
  std::function<TableRow(const Gap&)> cells;
  /// The same for JSON, on one side: 0 for A and 1 for B.
  std::function<Json(size_t side, size_t position)> json_of_position;

  /// A table of the `kinds` with their total, and one of the first few `gaps` and the rest's sum.
  std::string tables(std::span<const Gap> kinds, std::span<const Gap> gaps) const;
  Json json(std::span<const Gap> gaps) const;
};

/// One side of a comparison of Edgewise's own runs.
struct Side {
  std::string name;
  int64_t threads = 1;
  double latency_ms = 0;
  PlanProfile runs;
};

/// Pairs the steps that do the same work, and shares each side's latency between its steps and its
/// overhead as their medians do. So the gaps add up to that between the latencies. The widest comes
/// first.
std::vector<Gap> step_gaps(const Side& a, const Side& b);

/// Goes by the samples that profiles keep, if they were taken on the same inputs.
Agreement check_samples(const PlanProfile& a, const PlanProfile& b, double tolerance);

/// Reads two profiles of a device. Throws unless they have wall time or cycles in common.
ComparisonReport compare_device_profiles(const std::string& file_a, const std::string& file_b);

}  // namespace edgewise
