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

}  // namespace edgewise
