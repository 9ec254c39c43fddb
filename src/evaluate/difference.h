// How far one model's output is from another's.
#pragma once

#include "edgewise/evaluate.h"

namespace edgewise::evaluation {

inline constexpr double kMostDb = 200;

/// From -kMostDb to kMostDb. What is not a number is the worst.
double sqnr_db(double noise, double signal);

/// Of one output, in one sample or in many.
struct Difference {
  Difference() = default;
  /// `other` may have its channels at the other end, or more axes of size 1.
  Difference(const TensorView& reference, const TensorView& other);

  void operator+=(const Difference& more);

  double sqnr_db() const;
  /// Why the two cannot be compared. Empty if they can.
  std::string fault() const;
  OutputDifference summary(const std::string& name) const;

 private:
  void add(double expected, double found);
  double cosine() const;

  // Over the values that are finite in both.
  double signal_ = 0, other_power_ = 0, product_ = 0, noise_ = 0;
  double errors_ = 0, max_error_ = 0;
  int64_t values_ = 0;

  double min_cosine_ = 1;
  OfBoth<int64_t> non_finite_;
  int64_t reshaped_ = 0;
  int64_t answers_ = 0, equal_answers_ = 0;
};

}  // namespace edgewise::evaluation
