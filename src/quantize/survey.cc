#include "quantize/survey.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <set>

#include "base/checksum.h"
#include "base/error.h"

namespace edgewise::quant {
namespace {

/// Two to calibrate on, and two to check on.
constexpr int64_t kLeastOrdinary = 4;
constexpr int64_t kLeastHeldOut = 2;
constexpr int64_t kMostHeldOut = 16;
/// A range so much too wide leaves the other samples three bits of eight.
constexpr double kOutlierFactor = 32;

/// Whether each run of `length` elements only repeats its first `period`.
bool only_repeats(const Tensor& tensor, int64_t period, int64_t length) {
  if (length <= period) return false;
  const TensorRef values = tensor.ref();
  const size_t bytes = (length - period) * size_of(tensor.dtype());
  for (int64_t i = 0; i < tensor.count(); i += length) {
    if (std::memcmp(values.address(i), values.address(i + period), bytes) != 0) return false;
  }
  return true;
}

/// One value throughout, or an image of one colour, in NCHW or NHWC.
bool is_blank(const Tensor& tensor) {
  constexpr int64_t kMostColours = 4;
  if (only_repeats(tensor, 1, tensor.count())) return true;
  const Shape& shape = tensor.shape();
  return shape.size() == 4 &&
         ((shape[1] <= kMostColours && only_repeats(tensor, 1, shape[2] * shape[3])) ||
          (shape[3] <= kMostColours && only_repeats(tensor, shape[3], tensor.count())));
}

/// The values that one input takes.
class InputValues {
 public:
  void add(const Tensor& tensor) {
    const TensorRef values = tensor.ref();
    double peak = 0;
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      const double value = values.get(i);
      peak = std::max(peak, std::abs(value));
      if (std::isinf(value)) continue;
      least_ = std::min(least_, value);
      greatest_ = std::max(greatest_, value);
      sum_ += value;
      ++count_;
    }
    peaks_.push_back(peak);
  }

  /// The largest magnitude in each tensor that was added.
  const std::vector<double>& peaks() const { return peaks_; }

  /// The median of those that are not 0.
  double typical_peak() const {
    std::vector<double> sorted = peaks_;
    std::erase(sorted, 0.0);
    std::ranges::sort(sorted);
    return sorted.empty() ? 0 : sorted[(sorted.size() - 1) / 2];
  }

  InputReport report(const std::string& name) const {
    return count_ == 0 ? InputReport{name} : InputReport{name, least_, greatest_, sum_ / count_};
  }

 private:
  std::vector<double> peaks_;
  double least_ = HUGE_VAL;
  double greatest_ = -HUGE_VAL;
  double sum_ = 0;
  double count_ = 0;
};

class Surveyor {
 public:
  explicit Surveyor(const Samples& samples) : samples_(samples), values_(samples.inputs().size()) {}

  Survey run(const NoticeHandler& on_notice) {
    for (int64_t sample = 0; sample < samples_.size(); ++sample) read(sample);
    for (size_t i = 0; i < values_.size(); ++i) {
      const TensorInfo& input = samples_.inputs()[i];
      survey_.inputs.push_back(values_[i].report(input.name));
      if (is_float(input.dtype)) find_outliers(input.name, values_[i]);
    }
    require(std::ssize(ordinary_) >= kLeastOrdinary,
            "too few samples to calibrate on and to check the result with: {} given{}. Give at "
            "least {} different real inputs, each a whole batch; about a hundred is best",
            samples_.size(), uncounted(), kLeastOrdinary);
    if (repeats_ + blanks_ > 0) {
      on_notice(
          fmt::format("{} of {} samples count{}", ordinary_.size(), samples_.size(), uncounted()));
    }
    if (!survey_.outlier.empty()) on_notice(survey_.outlier);
    hold_out();
    return std::move(survey_);
  }

 private:
  void read(int64_t sample) {
    const std::vector<Tensor> tensors = samples_.read(sample);
    std::vector<ContentKey> key;
    key.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      key.emplace_back(std::span(tensor.storage(), tensor.type().bytes()));
    }
    if (!seen_.insert(std::move(key)).second) {
      ++repeats_;
      return;
    }
    survey_.calibration.push_back(sample);
    for (size_t i = 0; i < tensors.size(); ++i) values_[i].add(tensors[i]);
    if (std::ranges::all_of(tensors, is_blank)) {
      ++blanks_;
    } else {
      ordinary_.push_back(sample);
    }
  }

  /// An outlier would drown the errors of the other samples, so it is never held out.
  void find_outliers(const std::string& input, const InputValues& values) {
    const double typical = values.typical_peak();
    for (size_t i = 0; i < values.peaks().size(); ++i) {
      const double peak = values.peaks()[i];
      if (peak <= kOutlierFactor * typical) continue;
      const int64_t sample = survey_.calibration[i];
      outliers_ += static_cast<int64_t>(std::erase(ordinary_, sample));
      if (!survey_.outlier.empty()) continue;
      survey_.outlier = fmt::format(
          "{}: input '{}' reaches {:.3g}, where a typical sample reaches {:.3g}; check that all "
          "samples have the same preprocessing",
          samples_.label(sample), input, peak, typical);
    }
  }

  std::string uncounted() const {
    std::string text;
    const auto add = [&](int64_t count, std::string_view kind) {
      if (count > 0) text += fmt::format("{}{}: {}", text.empty() ? " (" : "; ", kind, count);
    };
    add(repeats_, "duplicates");
    add(blanks_, "blank or constant");
    add(outliers_, "far larger than the others");
    return text.empty() ? text : text + ")";
  }

  /// One from each equal part of the list. Multiples of the golden ratio place it there, so that
  /// the choice falls in step with no pattern in the list.
  void hold_out() {
    const int64_t all = std::ssize(ordinary_);
    const int64_t count = std::clamp(all / 4, kLeastHeldOut, kMostHeldOut);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = i * all / count, length = (i + 1) * all / count - first;
      const double place = std::fmod(static_cast<double>(i + 1) * std::numbers::phi, 1);
      survey_.held_out.push_back(ordinary_[first + static_cast<int64_t>(place * length)]);
      std::erase(survey_.calibration, survey_.held_out.back());
    }
    std::ranges::set_difference(ordinary_, survey_.held_out, std::back_inserter(survey_.ordinary));
  }

  const Samples& samples_;
  std::vector<InputValues> values_;  ///< For each input.
  std::set<std::vector<ContentKey>> seen_;
  /// The samples that are no duplicate, blank or outlier.
  std::vector<int64_t> ordinary_;
  int64_t repeats_ = 0;
  int64_t blanks_ = 0;
  int64_t outliers_ = 0;
  Survey survey_;
};

}  // namespace

Survey survey_samples(const Samples& samples, const NoticeHandler& on_notice) {
  return Surveyor(samples).run(on_notice);
}

std::vector<int64_t> spread(std::span<const int64_t> samples, int64_t count) {
  std::vector<int64_t> chosen(std::min(count, std::ssize(samples)));
  for (size_t i = 0; i < chosen.size(); ++i)
    chosen[i] = samples[i * samples.size() / chosen.size()];
  return chosen;
}

}  // namespace edgewise::quant
