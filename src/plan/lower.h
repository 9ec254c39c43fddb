// The stages from units to the steps of a program: choose(), lower() and assign_memory().
#pragma once

#include "plan/units.h"

namespace edgewise {

/// Prices the ways in which a tensor gets from the unit that stores it to one that reads it. All
/// prices are in nanoseconds, on top of the candidates' own.
class Access {
 public:
  Access(const Units& units, const Backend& backend);

  /// The Copy steps from one layout to another: one, or two if no loops can follow both at once.
  /// Their operands have no places yet.
  std::vector<Step> copies(const TensorType& type, const Layout& from, const Layout& to) const;
  double copy_price(const TensorType& type, const Layout& from, const Layout& to) const;

  /// For `step` to read input `i` in `layout` and not in its own. Empty if it cannot.
  std::optional<double> direct_price(const Step& step, size_t i, const Layout& layout) const;

  /// The cheaper of reading directly and converting first, where the root of `source` is stored in
  /// `stored`. A collecting unit always copies.
  double read_price(const Unit& reader, const Step& step, size_t i, const Layout& stored) const;

  /// The layout in which `producer` would write its tensor straight into place `i` of a collecting
  /// step, and the price of that. Empty if it cannot.
  std::optional<std::pair<Layout, double>> placement(const Step& producer, const Unit& collector,
                                                     const Step& step, size_t i) const;

 private:
  std::optional<double> price_of_change(const Step& step, const Step& changed) const;

  const Units& units_;
  const Backend& backend_;
  Step copy_;  ///< Names the backend's kernel for copies.
};

struct Choice {
  /// The winner, with its runners-up filled in.
  Candidate candidate;
  /// A second layout that several readers share, so that the tensor is converted only once.
  std::optional<Layout> shared_layout;
};

struct Choices {
  /// For each unit.
  std::vector<Choice> list;
  /// Of all kernels and conversions.
  double nanoseconds = 0;
};

/// Picks one candidate for each unit, so that the time of the whole graph is least.
Choices choose(const Units& units, const Access& access);

/// A step whose operands in the arena or the tile still name numbered buffers in place of offsets.
struct DraftStep {
  Step step;
  /// See Candidate::overwritable.
  std::vector<size_t> overwritable;
};

struct Lowered {
  std::vector<DraftStep> steps;
  std::vector<WeightRecipe> recipes;
};

/// Turns choices into steps: gives each tensor a buffer, and adds the copies that layouts demand.
Lowered lower(const Units& units, const Access& access, Choices choices);

/// Lets steps work in place where they may, packs the buffers, and fills in the program's steps
/// and arena sizes.
void assign_memory(std::vector<DraftStep> drafts, Program& program);

}  // namespace edgewise
