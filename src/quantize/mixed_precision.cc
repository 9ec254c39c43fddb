// The noises of tensors add, so a greedy choice by noise removed for each unit of cost is close to
// the cheapest.
#include "quantize/quantizer.h"

#include "base/notice.h"

namespace edgewise::quant {
namespace {

// Without a budget, an activation is first raised only while the outputs are noisy, if it causes a
// good part of that, and if the model stays an integer model. It becomes float, which a CPU runs
// faster than 16 bits.
constexpr double kHarmlessError = 0.07;
constexpr double kFragileShare = 0.1;
/// An activation with less error than this is not tried with a wider range.
constexpr double kSlightError = 0.02;

// Good int8 classifiers and detectors have errors of up to a quarter, from many small causes. So a
// model is ruined by more than that, or by a noticeable error that has a single cause.
constexpr double kNoticeableError = 0.1;
constexpr double kRuinousError = 0.3;
/// What a tensor must cause alone to be a cause of a noticeable error.
constexpr double kCausingError = 0.06;
/// A repair aims at this share of its limit, since other inputs will not give quite the same error.
constexpr double kRepairMargin = 0.8;
constexpr int kMostTakenBack = 16;
constexpr int64_t kMacsForTakingBack = 800'000'000'000;

/// A step that does not pay is undone by assigning an earlier copy of the search.
class Search {
 public:
  Search(const Precisions& requested, const Trials& trials)
      : requested_(&requested), trials_(&trials) {
    measure();
  }

  std::pair<Precisions, OutputErrors> run() {
    if (options_->error_budget) {
      meet(*options_->error_budget);
    } else {
      widen_clipped_ranges();
      raise_cheaply();
      if (exceeds(kRuinousError)) spend_spare_macs();
      if (exceeds(kNoticeableError)) repair();
    }
    if (exceeds(std::max(kNoticeableError, options_->error_budget.value_or(0)))) refuse_ruin();
    if (exceeds(kNoticeableError)) {
      notify(options_->on_notice,
             "{}; test the model's accuracy, or ask for less with --error-budget (error_budget)",
             describe());
    }
    return {precisions_, errors_};
  }

 private:
  double harm() const { return errors_.worst().harm(); }
  bool exceeds(double error) const { return harm() > error * error; }
  int bits(const Sensitivity& tensor) const { return tensor.in(precisions_).bits; }

  /// Doubles the range of an activation for as long as that halves its noise, which costs no speed.
  void widen_clipped_ranges() {
    if (!exceeds(kHarmlessError)) return;
    find_candidates(false);
    const Search before = *this;
    for (size_t i = 0; i < candidates_.size(); ++i) {
      Sensitivity& tensor = candidates_[i];
      float& stretch = precisions_.activations[tensor.index].stretch;
      while (tensor.noise > kSlightError * kSlightError) {
        stretch *= 2;
        const double noise = noise_alone(tensor);
        if (noise > tensor.noise / 2) {
          stretch /= 2;
          break;
        }
        tensor.noise = noise;
      }
      context_->progress("widening ranges", i + 1, candidates_.size());
    }
    if (measure() >= before.harm()) *this = before;
  }

  /// Raises what is cheap to raise, and does much harm.
  void raise_cheaply() {
    if (!exceeds(kHarmlessError)) return;
    find_candidates(false);
    double left = std::max(harm(), predicted_noise());
    std::ranges::stable_sort(candidates_, std::greater(), by_merit());
    const Search before = *this;
    for (const Sensitivity& tensor : candidates_) {
      if (left <= kHarmlessError * kHarmlessError || tensor.noise < kFragileShare * left) continue;
      const Precisions trial = with_bits(tensor, kFloatBits);
      if (trial.int8_macs() < precisions_.int8_macs() && !trial.is_mostly_int8()) continue;
      tensor.in(precisions_).bits = kFloatBits;
      left -= tensor.noise;
    }
    if (measure() >= (1 - kFragileShare) * before.harm()) *this = before;
  }

  /// Raises the activations of most merit for as long as the model stays an integer model, and
  /// keeps that if it averts the ruin.
  void spend_spare_macs() {
    find_candidates(false);
    const Search before = *this;
    std::vector<Sensitivity> tensors = candidates_;
    std::ranges::stable_sort(tensors, std::greater(), by_merit());
    for (const Sensitivity& tensor : tensors) {
      if (predicted_noise() <= kHarmlessError * kHarmlessError) break;
      const Precisions trial = with_bits(tensor, next_bits(tensor));
      if (tensor.noise < kSlightError * kSlightError || !trial.is_mostly_int8()) continue;
      precisions_ = trial;
      // What 16 bits leave of its noise is too little to measure.
      std::ranges::find(candidates_, tensor)->noise = 0;
    }
    measure();
    if (exceeds(kRepairMargin * kRuinousError)) *this = before;
  }

  /// Raises tensors until the error is met, or none is left.
  void meet(double error) {
    if (!exceeds(error)) return;
    find_candidates(true);
    for (int round = 0; exceeds(error) && !candidates_.empty(); ++round) {
      const double goal = predicted_noise() * error * error / harm();
      // The steps grow, in case the tensors' noises explain little of the whole.
      for (int least = 1 << (round / 2); !candidates_.empty(); --least) {
        if (least <= 0 && predicted_noise() <= goal) break;
        raise(*std::ranges::max_element(candidates_, {}, by_merit()));
      }
      measure();
    }
  }

  /// Raises each tensor that causes much error alone, and keeps that if it is a cure, or else a
  /// cheap help. 4-bit weights were asked for, and always have a noticeable error.
  void raise_single_causes() {
    const Search before = *this;
    const auto is_cause = [&](const Sensitivity& tensor) {
      return tensor.noise > kCausingError * kCausingError && bits(tensor) > 4;
    };
    if (std::ranges::none_of(candidates_, is_cause)) return;
    while (std::ranges::any_of(candidates_, is_cause))
      raise(*std::ranges::find_if(candidates_, is_cause));
    const bool helps = measure() < (1 - kFragileShare) * before.harm();
    const bool is_cure = !exceeds(kNoticeableError) || harm() < before.harm() / 4;
    if (!is_cure && !(helps && precisions_.is_mostly_int8())) *this = before;
  }

  /// Raises what causes a noticeable error. Throws if that leaves nothing quantized.
  void repair() {
    find_candidates(true);
    if (candidates_.empty()) return;
    const Search before = *this;
    if (exceeds(kRuinousError)) {
      const bool has_4_bits = std::ranges::count(requested_->weights, 4, &Precision::bits) > 0;
      const double goal = kRepairMargin * (has_4_bits ? kRuinousError : kNoticeableError);
      meet(goal);
      if (exceeds(goal)) return;
      take_back(before.candidates_, goal);
    } else {
      raise_single_causes();
      if (harm() == before.harm()) return;
    }

    const std::string culprit =
        name(*std::ranges::max_element(before.candidates_, {}, &Sensitivity::noise));
    const auto is_float = [](const Precision& each) { return each.bits == kFloatBits; };
    require<UnsupportedError>(
        !std::ranges::all_of(precisions_.weights, is_float),
        "quantizing would ruin the model: {}, most of all from {}, and no layer can stay "
        "quantized. {}",
        before.describe(), culprit, cure("Keep the model in float"));
    notify(
        options_->on_notice,
        "layers got more bits, since otherwise {}, most of all from {}; {:.1f}% of the MACs stay "
        "in int8",
        before.describe(), culprit, 100.0 * precisions_.int8_macs() / placement_->macs);
  }

  /// Noises that pass through a logarithm or a threshold do not add, so the greedy choice may have
  /// raised innocent tensors. This tries the dearest of them at their first bits again.
  void take_back(std::vector<Sensitivity> tensors, double error) {
    std::erase_if(tensors, [&](const Sensitivity& tensor) {
      return bits(tensor) == tensor.in(*requested_).bits || tensor.noise > error * error;
    });
    std::ranges::stable_sort(tensors, {}, [&](const Sensitivity& tensor) {
      return merit(tensor, tensor.in(*requested_).bits);
    });
    const int64_t count = std::min<int64_t>(
        {std::ssize(tensors), kMostTakenBack,
         kMacsForTakingBack / (placement_->macs * std::ssize(context_->data.held_out))});
    for (int64_t i = 0; i < count; ++i) {
      if (feeds_float_weights(tensors[i])) continue;
      const Search before = *this;
      tensors[i].in(precisions_).bits = tensors[i].in(*requested_).bits;
      if (measure() > error * error) *this = before;
      context_->progress("taking back bits", i + 1, count);
    }
  }

  /// Throws if the error that is left is ruinous, or comes from one tensor that the user fixed.
  void refuse_ruin() {
    const bool is_ruined = exceeds(kRuinousError);
    const std::vector<Sensitivity> fixed = measure_where([&](const Sensitivity& tensor) {
      return tensor.in(precisions_).is_fixed && (bits(tensor) > 4 || is_ruined);
    });
    if (fixed.empty()) {
      require<UnsupportedError>(
          !is_ruined, "quantizing would ruin the model: {}, even with all layers in float. {}",
          describe(), cure("Keep the model as it is"));
      return;
    }
    const Sensitivity& worst = *std::ranges::max_element(fixed, {}, &Sensitivity::noise);
    require<InputError>(
        !is_ruined && worst.noise <= kNoticeableError * kNoticeableError,
        "quantizing would ruin the model: {}, most of all from {}, which the overrides or "
        "encodings fix. {}",
        describe(), name(worst), cure("Give that layer more bits there, or leave it out"));
  }

  std::string cure(std::string_view first) const {
    const std::string& outlier = context_->data.outlier;
    if (!outlier.empty()) return "The likely cause is " + outlier;
    return fmt::format(
        "{}; or check that the samples are many and like real inputs; or accept more error with "
        "--error-budget (error_budget)",
        first);
  }

  std::string describe() const {
    const OutputError& worst = errors_.worst();
    if (!worst.whole.is_finite())
      return fmt::format("output '{}' holds NaN or infinity", worst.name);
    if (!worst.whole.has_signal())
      return fmt::format("output '{}' is not 0 where it should be", worst.name);
    return fmt::format("{}output '{}' is off by {:.0f}% on held-out samples",
                       worst.group_harm > worst.whole.harm() ? "a small-valued part of " : "",
                       worst.name, 100 * std::sqrt(worst.harm()));
  }

  std::string name(const Sensitivity& tensor) const {
    const std::vector<Layer>& layers = placement_->layers;
    if (!tensor.is_activation)
      return fmt::format("the weights of layer '{}'", layers[tensor.index].name);
    const QdqPoint& point = placement_->points[tensor.index];
    return point.layers.empty()
               ? fmt::format("the result of '{}'", producer_name(placement_->graph, point.value))
               : fmt::format("the input of layer '{}'", layers[point.layers[0]].name);
  }

  /// Measures the present precisions as they would be written, and returns the harm.
  double measure() {
    errors_ = trials_->measure(precisions_);
    return harm();
  }

  /// Makes candidates_ all that can still be raised, and measures those that are new to it.
  void find_candidates(bool with_weights) {
    drop_float_candidates();
    const std::vector<Sensitivity> added = measure_where([&](const Sensitivity& tensor) {
      return (tensor.is_activation || with_weights) && !tensor.in(precisions_).is_fixed &&
             std::ranges::count(candidates_, tensor) == 0;
    });
    candidates_.insert(candidates_.end(), added.begin(), added.end());
  }

  /// The quantized tensors that `is_wanted` picks, with their sensitivities.
  std::vector<Sensitivity> measure_where(const std::function<bool(const Sensitivity&)>& is_wanted) {
    std::vector<Sensitivity> tensors;
    const auto add = [&](const Sensitivity& tensor) {
      if (bits(tensor) != kFloatBits && is_wanted(tensor)) tensors.push_back(tensor);
    };
    for (size_t i = 0; i < placement_->points.size(); ++i)
      add({true, i, placement_->graph.type(placement_->points[i].value).count()});
    for (size_t i = 0; i < placement_->layers.size(); ++i)
      add({false, i, placement_->layers[i].weights.count()});
    trials_->find_noises(tensors, precisions_);
    return tensors;
  }

  double noise_alone(const Sensitivity& tensor) const {
    return trials_->noise_of(std::span(&tensor, 1), precisions_);
  }

  double predicted_noise() const {
    double sum = 0;
    for (const Sensitivity& tensor : candidates_) sum += tensor.noise;
    return sum;
  }

  /// A CPU runs float faster than 16 bits, so those are only for a budget or an NPU.
  int next_bits(const Sensitivity& tensor) const {
    if (!tensor.is_activation) return bits(tensor) == 4 ? 8 : kFloatBits;
    return bits(tensor) == 8 && (options_->error_budget || !options_->target.empty()) ? 16
                                                                                      : kFloatBits;
  }

  Precisions with_bits(const Sensitivity& tensor, int other_bits) const {
    Precisions trial = precisions_;
    tensor.in(trial).bits = other_bits;
    return trial;
  }

  /// A tensor's noise for each unit of cost between its present and other bits. The cost is the
  /// MACs that leave the integer kernels, and a few more for each element that grows.
  double merit(const Sensitivity& tensor, int other_bits) const {
    constexpr int64_t kMacsPerElement = 16;
    const int64_t macs =
        std::abs(precisions_.int8_macs() - with_bits(tensor, other_bits).int8_macs());
    return tensor.noise / static_cast<double>(macs + kMacsPerElement * tensor.elements);
  }

  std::function<double(const Sensitivity&)> by_merit() const {
    return [this](const Sensitivity& tensor) { return merit(tensor, next_bits(tensor)); };
  }

  /// `tensor` is one of candidates_, and leaves them once it is float.
  void raise(Sensitivity& tensor) {
    const int more = tensor.in(precisions_).bits = next_bits(tensor);
    if (more != kFloatBits) {
      tensor.noise = noise_alone(tensor);
      return;
    }
    // ONNX Runtime would round float weights itself, behind a quantized input.
    if (!tensor.is_activation && !options_->error_budget) {
      Precision& input = precisions_.activations[placement_->layers[tensor.index].input];
      if (!input.is_fixed) input.bits = kFloatBits;
    }
    drop_float_candidates();
  }

  void drop_float_candidates() {
    std::erase_if(candidates_,
                  [&](const Sensitivity& tensor) { return bits(tensor) == kFloatBits; });
  }

  bool feeds_float_weights(const Sensitivity& tensor) const {
    return tensor.is_activation &&
           std::ranges::any_of(placement_->points[tensor.index].layers, [&](size_t layer) {
             return precisions_.weights[layer].bits == kFloatBits;
           });
  }

  const Precisions* requested_;
  const Trials* trials_;
  const Context* context_ = &trials_->context;
  const QuantizeOptions* options_ = &context_->options;
  const Placement* placement_ = requested_->placement;
  Precisions precisions_ = *requested_;
  OutputErrors errors_;
  std::vector<Sensitivity> candidates_;
};

}  // namespace

std::pair<Precisions, OutputErrors> search_mixed_precision(const Precisions& requested,
                                                           const Trials& trials) {
  return Search(requested, trials).run();
}

}  // namespace edgewise::quant
