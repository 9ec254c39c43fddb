// Each site, and each layer's weights, is rounded alone in a float graph to see what noise that
// puts into the outputs. Such noises are independent, so their powers add, and a greedy choice by
// noise removed for each unit of cost is close to the cheapest.
#include "quantize/mixed_precision.h"

#include <cmath>

#include "quantize/parts.h"

namespace edgewise::quant {
namespace {

/// The work that measuring all parts one by one may take.
constexpr int64_t kMacsForParts = 800'000'000'000;
/// Under this much work, they are measured on all held-out samples.
constexpr int64_t kFewMacs = 50'000'000'000;

// Without a budget, a site is first raised only while the outputs are noisy, if it causes a good
// part of that, and if the model stays an integer model. It becomes float, which a CPU runs faster
// than 16 bits.
constexpr double kHarmlessError = 0.07;
constexpr double kFragileShare = 0.1;
constexpr double kLeastInt8Share = 0.9;
/// A site with less error than this is not tried with a wider range.
constexpr double kSlightError = 0.02;

// Good int8 classifiers and detectors have errors of up to a quarter, from many small causes. So a
// model is ruined by more than that, or by a noticeable error that has a single cause.
constexpr double kNoticeableError = 0.1;
constexpr double kRuinousError = 0.3;
/// What a part must cause alone to be a cause of a noticeable error.
constexpr double kGuiltyError = 0.06;
/// A repair aims at this share of its limit, since other inputs will not give quite the same error.
constexpr double kRepairMargin = 0.8;
constexpr int kMostTakenBack = 16;

class Search {
 public:
  Search(Assembler& assembler, Precisions& precisions, OutputMeter& meter,
         const RoundTrip& as_written, const Workbench& bench, const QuantizeOptions& options)
      : assembler_(assembler),
        sites_(assembler.sites()),
        precisions_(precisions),
        requested_(precisions),
        meter_(meter),
        as_written_(as_written),
        bench_(bench),
        options_(options),
        macs_(count_macs(assembler.graph())),
        errors_(measure(precisions)) {}

  OutputErrors run() {
    if (options_.error_budget) {
      meet(*options_.error_budget);
    } else {
      stretch_the_clipped();
      raise_the_worst();
      if (exceeds(errors_, kNoticeableError)) repair();
    }
    if (exceeds(errors_, std::max(kNoticeableError, options_.error_budget.value_or(0)))) {
      refuse_ruin();
    }
    if (exceeds(errors_, kNoticeableError)) {
      options_.on_notice(fmt::format(
          "{}; test the model's accuracy, or ask for less with --error-budget (error_budget)",
          describe(errors_)));
    }
    return errors_;
  }

 private:
  static bool exceeds(const OutputErrors& errors, double error) {
    return errors.harm() > error * error;
  }

  /// Doubles the range of a site for as long as that halves its noise, which costs no speed.
  void stretch_the_clipped() {
    if (!exceeds(errors_, kHarmlessError)) return;
    find_parts(false);
    const Precisions before = precisions_;
    const std::vector<Part> parts = parts_;
    for (size_t i = 0; i < parts_.size(); ++i) {
      Part& part = parts_[i];
      float& stretch = precisions_.activations[part.index].stretch;
      while (part.noise > kSlightError * kSlightError) {
        stretch *= 2;
        const double noise = noise_alone(part);
        if (noise > part.noise / 2) {
          stretch /= 2;
          break;
        }
        part.noise = noise;
      }
      bench_.progress("widening ranges", static_cast<double>(i + 1) / parts_.size());
    }
    if (OutputErrors after = measure(precisions_); after.harm() < errors_.harm()) {
      errors_ = std::move(after);
    } else {
      precisions_ = before;
      parts_ = parts;
    }
  }

  /// Raises what is cheap to raise, and does much harm.
  void raise_the_worst() {
    if (!exceeds(errors_, kHarmlessError)) return;
    find_parts(false);
    double left = std::max(errors_.harm(), predicted_noise());
    Precisions chosen = precisions_;
    std::ranges::stable_sort(parts_, std::greater(), [&](const Part& part) { return merit(part); });
    for (const Part& part : parts_) {
      if (left <= kHarmlessError * kHarmlessError || part.noise < kFragileShare * left) continue;
      Precisions trial = chosen;
      part.bits(trial) = kFloatBits;
      const int64_t int8_macs = trial.int8_macs(sites_);
      if (int8_macs < chosen.int8_macs(sites_) && int8_macs < kLeastInt8Share * macs_) continue;
      chosen = trial;
      left -= part.noise;
    }
    OutputErrors after = measure(chosen);
    if (after.harm() >= (1 - kFragileShare) * errors_.harm()) return;
    precisions_ = chosen;
    errors_ = std::move(after);
  }

  /// Raises parts until the error is met, or none is left.
  void meet(double error) {
    if (!exceeds(errors_, error)) return;
    find_parts(true);
    for (int round = 0; exceeds(errors_, error) && !parts_.empty(); ++round) {
      const double goal = predicted_noise() * error * error / errors_.harm();
      // The steps grow, in case the parts' noises explain little of the whole.
      for (int least = 1 << (round / 2); !parts_.empty(); --least) {
        if (least <= 0 && predicted_noise() <= goal) break;
        raise(*std::ranges::max_element(parts_, {}, [&](const Part& part) { return merit(part); }));
      }
      errors_ = measure(precisions_);
    }
  }

  /// Raises each part that is guilty alone, and keeps that if it is a cure, or else a cheap help.
  /// 4-bit weights were asked for, and always have a noticeable error.
  void raise_the_guilty() {
    const Precisions before = precisions_;
    const std::vector<Part> parts = parts_;
    const auto is_guilty = [&](const Part& part) {
      return part.noise > kGuiltyError * kGuiltyError && part.bits(precisions_) > 4;
    };
    if (std::ranges::none_of(parts_, is_guilty)) return;
    while (std::ranges::any_of(parts_, is_guilty)) raise(*std::ranges::find_if(parts_, is_guilty));
    OutputErrors after = measure(precisions_);
    const bool is_cure = !exceeds(after, kNoticeableError) || after.harm() < errors_.harm() / 4;
    const bool helps = after.harm() < (1 - kFragileShare) * errors_.harm();
    if (is_cure || (helps && precisions_.int8_macs(sites_) >= kLeastInt8Share * macs_)) {
      errors_ = std::move(after);
    } else {
      precisions_ = before;
      parts_ = parts;
    }
  }

  /// Raises what causes a noticeable error. Throws if that leaves nothing quantized.
  void repair() {
    const OutputErrors before = errors_;
    find_parts(true);
    if (parts_.empty()) return;
    const std::vector<Part> suspects = parts_;
    if (exceeds(errors_, kRuinousError)) {
      const bool has_4_bits =
          std::ranges::count(requested_.weights, 4, &Precisions::Weights::bits) > 0;
      const double goal = kRepairMargin * (has_4_bits ? kRuinousError : kNoticeableError);
      meet(goal);
      if (exceeds(errors_, goal)) return;
      take_back(suspects, goal);
    } else {
      raise_the_guilty();
      if (errors_.harm() == before.harm()) return;
    }

    const std::string culprit = name(*std::ranges::max_element(suspects, {}, &Part::noise));
    const auto is_float = [](const Precisions::Weights& each) { return each.bits == kFloatBits; };
    require(!std::ranges::all_of(precisions_.weights, is_float),
            "quantizing would ruin the model: {}, most of all from {}, and no layer can stay "
            "quantized. {}",
            describe(before), culprit, cure("Keep the model in float"));
    options_.on_notice(fmt::format(
        "layers got more bits, since otherwise {}, most of all from {}; {:.1f}% of the MACs stay "
        "in int8",
        describe(before), culprit, 100.0 * precisions_.int8_macs(sites_) / macs_));
  }

  /// Noises that pass through a logarithm or a threshold do not add, so the greedy choice may have
  /// raised innocent parts. This tries the dearest of them at their first bits again.
  void take_back(std::vector<Part> parts, double error) {
    const auto lowered = [&](const Part& part) {
      Precisions trial = precisions_;
      part.bits(trial) = part.bits(requested_);
      return trial;
    };
    std::erase_if(parts, [&](const Part& part) {
      return part.bits(precisions_) == part.bits(requested_) || part.noise > error * error;
    });
    std::ranges::stable_sort(parts, {}, [&](const Part& part) {
      return part.noise / cost(part, lowered(part), precisions_);
    });
    const int64_t count =
        std::min<int64_t>({std::ssize(parts), kMostTakenBack,
                           kMacsForParts / (macs_ * std::ssize(bench_.survey.held_out))});
    for (int64_t i = 0; i < count; ++i) {
      if (feeds_float_weights(parts[i])) continue;
      const Precisions trial = lowered(parts[i]);
      if (OutputErrors errors = measure(trial); !exceeds(errors, error)) {
        precisions_ = trial;
        errors_ = std::move(errors);
      }
      bench_.progress("taking back bits", static_cast<double>(i + 1) / count);
    }
  }

  /// Throws if the error that is left is ruinous, or the user's own choice for one part causes it.
  void refuse_ruin() {
    const bool is_ruined = exceeds(errors_, kRuinousError);
    std::vector<Part> fixed = parts_where(sites_, [&](const Part& part) {
      const int bits = part.bits(precisions_);
      return part.is_fixed(precisions_) && bits != kFloatBits && (bits > 4 || is_ruined);
    });
    if (fixed.empty()) {
      require(!is_ruined, "quantizing would ruin the model: {}, even with all layers in float. {}",
              describe(errors_), cure("Keep the model as it is"));
      return;
    }
    measure_alone(fixed);
    const Part& worst = *std::ranges::max_element(fixed, {}, &Part::noise);
    require(!is_ruined && worst.noise <= kNoticeableError * kNoticeableError,
            "quantizing would ruin the model: {}, most of all from {}, which the overrides or "
            "encodings fix. {}",
            describe(errors_), name(worst),
            cure("Give that layer more bits there, or leave it out"));
  }

  std::string cure(std::string_view first) const {
    const std::string& outlier = bench_.survey.outlier;
    if (!outlier.empty()) return "The likely cause is " + outlier;
    return fmt::format(
        "{}; or check that the samples are many and like real inputs; or accept more error with "
        "--error-budget (error_budget)",
        first);
  }

  std::string describe(const OutputErrors& errors) const {
    const OutputError& worst = errors.outputs[errors.worst()];
    const std::string& output = assembler_.graph().outputs[errors.worst()].name;
    if (!worst.whole.is_finite()) return fmt::format("output '{}' holds NaN or infinity", output);
    if (!worst.whole.has_signal())
      return fmt::format("output '{}' is not 0 where it should be", output);
    return fmt::format("{}output '{}' is off by {:.0f}% on held-out samples",
                       worst.band_harm > worst.whole.harm() ? "a small-valued part of " : "",
                       output, 100 * std::sqrt(worst.harm()));
  }

  std::string name(const Part& part) const { return part.name(assembler_.graph(), sites_); }

  OutputErrors measure(const Precisions& precisions) {
    return meter_.measure(as_written_(assembler_.assemble(precisions).graph));
  }

  /// Makes parts_ all that can still be raised, and measures those that are new to it.
  void find_parts(bool with_weights) {
    drop_float_parts();
    std::vector<Part> added = parts_where(sites_, [&](const Part& part) {
      const auto is_it = [&](const Part& known) {
        return known.is_site == part.is_site && known.index == part.index;
      };
      return (part.is_site || with_weights) && !part.is_fixed(precisions_) &&
             part.bits(precisions_) != kFloatBits && std::ranges::none_of(parts_, is_it);
    });
    measure_alone(added);
    parts_.insert(parts_.end(), added.begin(), added.end());
  }

  void measure_alone(std::vector<Part>& parts) {
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].noise = noise_alone(parts[i]);
      bench_.progress("finding fragile layers", static_cast<double>(i + 1) / parts.size());
    }
  }

  double noise_alone(const Part& part) {
    const int64_t macs = macs_ * std::ssize(sites_.sites);
    const int64_t samples =
        std::max(std::clamp<int64_t>(kMacsForParts / macs, 1, 8), kFewMacs / macs);
    return meter_.measure(assembler_.assemble(part.alone(sites_, precisions_)).graph, samples)
        .harm();
  }

  double predicted_noise() const {
    double sum = 0;
    for (const Part& part : parts_) sum += part.noise;
    return sum;
  }

  /// A CPU runs float faster than 16 bits, so those are only for a budget or an NPU.
  int next_bits(const Part& part) {
    const int bits = part.bits(precisions_);
    if (!part.is_site) return bits == 4 ? 8 : kFloatBits;
    return bits == 8 && (options_.error_budget || !options_.target.empty()) ? 16 : kFloatBits;
  }

  /// The MACs that leave the integer kernels, and a few more for each element that grows.
  double cost(const Part& part, const Precisions& low, const Precisions& high) const {
    constexpr int64_t kMacsPerElement = 16;
    return static_cast<double>(low.int8_macs(sites_) - high.int8_macs(sites_) +
                               kMacsPerElement * part.elements(assembler_.graph(), sites_));
  }

  double merit(const Part& part) {
    Precisions raised = precisions_;
    part.bits(raised) = next_bits(part);
    return part.noise / cost(part, precisions_, raised);
  }

  /// `part` is one of parts_, and leaves them once it is float.
  void raise(Part& part) {
    const int more = part.bits(precisions_) = next_bits(part);
    if (more != kFloatBits) {
      part.noise = noise_alone(part);
      return;
    }
    // ONNX Runtime would round float weights itself, behind a quantized input.
    if (!part.is_site && !options_.error_budget) {
      const Part input{true, sites_.layers[part.index].input};
      if (!input.is_fixed(precisions_)) input.bits(precisions_) = kFloatBits;
    }
    drop_float_parts();
  }

  void drop_float_parts() {
    std::erase_if(parts_, [&](const Part& part) { return part.bits(precisions_) == kFloatBits; });
  }

  bool feeds_float_weights(const Part& part) const {
    return part.is_site && std::ranges::any_of(sites_.sites[part.index].layers, [&](size_t layer) {
             return precisions_.weights[layer].bits == kFloatBits;
           });
  }

  Assembler& assembler_;
  const Sites& sites_;
  Precisions& precisions_;
  Precisions requested_;
  OutputMeter& meter_;
  const RoundTrip& as_written_;
  const Workbench& bench_;
  const QuantizeOptions& options_;
  int64_t macs_;
  OutputErrors errors_;  ///< Of precisions_.
  std::vector<Part> parts_;
};

}  // namespace

OutputErrors raise_fragile_layers(Assembler& assembler, Precisions& precisions, OutputMeter& meter,
                                  const RoundTrip& as_written, const Workbench& bench,
                                  const QuantizeOptions& options) {
  return Search(assembler, precisions, meter, as_written, bench, options).run();
}

}  // namespace edgewise::quant
