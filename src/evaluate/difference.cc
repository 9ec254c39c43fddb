#include "evaluate/difference.h"

#include <cmath>
#include <limits>

#include "edgewise/compare.h"
#include "evaluate/classes.h"
#include "evaluate/tensors.h"
#include "formats/data/tensor_data.h"

namespace edgewise::evaluation {

double sqnr_db(double noise, double signal) {
  if (noise == 0) return kMostDb;
  const double db = 10 * std::log10(signal / noise);
  return db > -kMostDb ? std::min(db, kMostDb) : -kMostDb;
}

Difference::Difference(const TensorView& reference, const TensorView& other)
    : non_finite_{is_finite(reference) ? 0 : 1, is_finite(other) ? 0 : 1} {
  const std::vector<int64_t> expected = top_classes(reference);
  answers_ = std::ssize(expected);
  const TensorInfo wanted{"", other.dtype, {reference.shape.begin(), reference.shape.end()}};
  const auto matched = match_inputs({&other, 1}, {&wanted, 1});
  if (!matched) {
    reshaped_ = 1;
    return;
  }
  const TensorView actual = matched->front().view();
  for (int64_t i = 0, count = element_count(reference.shape); i < count; ++i) {
    add(get_element(reference, i), get_element(actual, i));
  }
  min_cosine_ = cosine();
  const std::vector<int64_t> found = top_classes(actual);
  for (size_t i = 0; i < expected.size() && found.size() == expected.size(); ++i) {
    if (expected[i] == found[i] && found[i] != kNoClass) ++equal_answers_;
  }
}

void Difference::add(double expected, double found) {
  // A mask that both models have would drown every error.
  constexpr double kMask = 1e9;
  if (!std::isfinite(expected) || !std::isfinite(found)) return;
  ++values_;
  if (expected == found && std::abs(expected) >= kMask) return;
  const double error = std::abs(found - expected);
  signal_ += expected * expected;
  other_power_ += found * found;
  product_ += expected * found;
  noise_ += error * error;
  errors_ += error;
  max_error_ = std::max(max_error_, error);
}

void Difference::operator+=(const Difference& more) {
  signal_ += more.signal_;
  other_power_ += more.other_power_;
  product_ += more.product_;
  noise_ += more.noise_;
  errors_ += more.errors_;
  max_error_ = std::max(max_error_, more.max_error_);
  values_ += more.values_;
  min_cosine_ = std::min(min_cosine_, more.min_cosine_);
  for (const size_t side : {0, 1}) non_finite_[side] += more.non_finite_[side];
  reshaped_ += more.reshaped_;
  answers_ += more.answers_;
  equal_answers_ += more.equal_answers_;
}

double Difference::cosine() const {
  if (noise_ == 0) return 1;
  const double cosine = product_ / (std::sqrt(signal_) * std::sqrt(other_power_));
  return std::isfinite(cosine) ? std::clamp(cosine, -1.0, 1.0) : 0;
}

double Difference::sqnr_db() const {
  return fault().empty() ? evaluation::sqnr_db(noise_, signal_) : -kMostDb;
}

std::string Difference::fault() const {
  if (non_finite_.reference > 0) {
    return non_finite_.other > 0 ? "NaN or infinity in both models"
                                 : "NaN or infinity in the reference";
  }
  if (non_finite_.other > 0) return "NaN or infinity in the other model";
  return reshaped_ > 0 ? "another shape in the other model" : "";
}

OutputDifference Difference::summary(const std::string& name) const {
  OutputDifference result{.name = name,
                          .sqnr_db = sqnr_db(),
                          .max_error = std::numeric_limits<double>::max(),
                          .mean_error = std::numeric_limits<double>::max(),
                          .non_finite_samples = non_finite_,
                          .reshaped_samples = reshaped_};
  if (fault().empty()) {
    result.cosine = cosine();
    result.min_cosine = min_cosine_;
    result.max_error = std::min(max_error_, std::numeric_limits<double>::max());
    result.mean_error =
        std::min(errors_ / std::max<int64_t>(values_, 1), std::numeric_limits<double>::max());
  }
  if (values_ > 0) result.finite_sqnr_db = evaluation::sqnr_db(noise_, signal_);
  if (answers_ > 0) result.top1_agreement = static_cast<double>(equal_answers_) / answers_;
  return result;
}

}  // namespace edgewise::evaluation
