#include "quantize/error_meter.h"

#include <cmath>
#include <numeric>

#include "ops/rows.h"

namespace edgewise::quant {
namespace {

/// From 200 dB to -200 dB.
constexpr double kLeastRatio = 1e-20;
constexpr double kMostRatio = 1e20;
/// Models mask with -1e4, -1e9 and the like. What they add that to changes it by a tiny share.
constexpr double kWeakestMask = -9e3;
constexpr double kMaskBlur = 1e-3;
/// Besides the held-out ones, which may be too few to show each channel's range.
constexpr int64_t kSamplesForGroups = 32;

double decibels(double ratio) { return -10 * std::log10(std::max(ratio, kLeastRatio)); }

double bounded_ratio(double noise, double signal) {
  if (noise == 0) return 0;
  return noise / signal < kMostRatio ? noise / signal : kMostRatio;
}

bool holds_labels(const Graph& graph, ValueId value) {
  if (graph.type(value).dtype == DType::kBool) return true;
  const Node* node = graph.producer(value);
  if (node == nullptr) return false;
  if (node->op.is(Op::kView, Op::kCast)) return holds_labels(graph, node->inputs[0]);
  return node->op.as<ops::ArgReduce>() != nullptr;
}

bool is_all_nan(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (!std::isnan(tensor.get(i))) return false;
  }
  return tensor.count() > 0;
}

/// The noise in one group of an output.
struct GroupNoise {
  std::vector<double> by_sample;
  double elements = 0;
};

void add_group_noise(const OutputGroups& groups, const Tensor& exact, const Tensor& actual,
                     std::span<GroupNoise> noises) {
  if (noises.empty() || exact.shape() != actual.shape()) return;
  const std::vector<int32_t> group_of = groups.of_elements(exact.shape());
  for (size_t i = 0; i < group_of.size(); ++i) {
    if (group_of[i] < 0) continue;
    const double expected = exact.get(i), error = actual.get(i) - expected;
    if (!(std::abs(expected) < kMaskedValue)) continue;
    noises[group_of[i]].by_sample.back() += error * error;
    ++noises[group_of[i]].elements;
  }
}

std::vector<Tensor> copy_outputs(const Runner::Results& results) {
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (const std::vector<Tensor>& each : results) outputs.push_back(each[0].copy());
  return outputs;
}

}  // namespace

void NoiseMeter::add(double exact, double actual) {
  if (holds_labels_) {
    exact_.add(exact != 0 || actual != 0 ? 1 : 0);
    noise_ += exact != actual ? 1 : 0;
  } else if (std::abs(exact) < kMaskedValue) {
    // A finite mask comes through nearly unchanged, and would dwarf the errors beside it.
    const bool is_mask = exact < kWeakestMask && std::abs(actual - exact) < -exact * kMaskBlur;
    (is_mask ? masks_ : exact_).add(exact);
    noise_ += (actual - exact) * (actual - exact);
  }
}

void NoiseMeter::add(const Tensor& exact, const Tensor& actual) {
  if (exact.shape() != actual.shape()) {
    for (int64_t i = 0; i < exact.count(); ++i) add(exact.get(i), 0);
  } else if (exact.dtype() == DType::kFloat32) {
    const std::span<const float> expected = floats_of(exact), found = floats_of(actual);
    for (size_t i = 0; i < expected.size(); ++i) add(expected[i], found[i]);
  } else {
    for (int64_t i = 0; i < exact.count(); ++i) add(exact.get(i), actual.get(i));
  }
}

void NoiseMeter::add_non_finite(const Tensor& exact, const Tensor& actual) {
  if (exact.shape() != actual.shape()) return;
  for (int64_t i = 0; i < exact.count(); ++i) {
    if (!std::isfinite(actual.get(i))) add(exact.get(i), actual.get(i));
  }
}

double NoiseMeter::sqnr_db() const {
  const double share = bounded_ratio(noise_, signal().squares);
  return decibels(holds_labels_ ? share * share : share);
}

double NoiseMeter::harm() const {
  if (noise_ == 0) return 0;
  // One wrong label may be a near tie, however few there are.
  if (holds_labels_) return std::pow((noise_ - 1) / exact_.squares, 2);
  return bounded_ratio(noise_, signal().signal_power());
}

bool NoiseMeter::is_finite() const { return std::isfinite(noise_); }

double OutputError::sqnr_db() const { return std::min(whole.sqnr_db(), decibels(group_harm)); }

OutputMeter::OutputMeter(const Subject& subject, const Placement& placement, const Context& context)
    : context_(context) {
  std::vector<OutputObserver> observers;
  for (const auto& [name, value] : subject.outputs()) {
    empty_.outputs.push_back({name, NoiseMeter(holds_labels(placement.graph, value))});
    observers.emplace_back(placement.graph, value);
  }
  const auto runner = subject.runner(Edits(placement), Fidelity::kValues);
  const auto observe = [&](std::span<const Tensor> tensors) {
    std::vector<Tensor> outputs = copy_outputs(runner->run(tensors));
    for (size_t i = 0; i < outputs.size(); ++i) observers[i].add(outputs[i]);
    return outputs;
  };
  const std::vector<int64_t>& held_out = context.data.held_out;
  context.for_samples("running the float model", held_out, [&](std::span<const Tensor> tensors) {
    references_.push_back({held_out[references_.size()], observe(tensors)});
    for (size_t i = 0; i < observers.size(); ++i) {
      require(!is_all_nan(references_.back().outputs[i]),
              "it makes all of the float model's output '{}' NaN; check its values and its "
              "preprocessing",
              empty_.outputs[i].name);
    }
  });
  context.for_samples("finding the outputs' ranges",
                      spread(context.data.ordinary, kSamplesForGroups), observe);
  for (const OutputObserver& observer : observers) groups_.push_back(observer.groups());
  try {
    references_.push_back({std::nullopt, copy_outputs(runner->run(inputs({})))});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a model need not take zeros.
  }
}

std::vector<Tensor> OutputMeter::inputs(std::optional<int64_t> sample) const {
  const Dataset& data = context_.data;
  std::vector<Tensor> tensors = data.samples.read(sample.value_or(data.held_out[0]));
  for (Tensor& tensor : tensors) {
    if (!sample && is_float(tensor.dtype())) tensor = Tensor(tensor.type());
  }
  return tensors;
}

OutputErrors OutputMeter::measure(Runner& quantized, int64_t samples) {
  OutputErrors errors = empty_;
  // The noise that each sample adds to each output, and to each of its groups.
  std::vector<std::vector<double>> added(errors.outputs.size());
  std::vector<std::vector<GroupNoise>> in_groups(groups_.size());
  for (size_t i = 0; i < groups_.size(); ++i) in_groups[i].resize(groups_[i].powers.size());
  for (const auto& [sample, exact] : references_) {
    if (sample && samples-- == 0) break;
    const Runner::Results& results = quantized.run(inputs(sample));
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& found = results[i][0];
      NoiseMeter& meter = errors.outputs[i].whole;
      const double before = meter.noise();
      for (GroupNoise& group : in_groups[i]) group.by_sample.push_back(0);
      if (sample) {
        meter.add(exact[i], found);
        add_group_noise(groups_[i], exact[i], found, in_groups[i]);
      } else {
        meter.add_non_finite(exact[i], found);
      }
      added[i].push_back(meter.is_finite() ? meter.noise() - before : HUGE_VAL);
    }
  }

  for (size_t i = 0; i < added.size(); ++i) {
    OutputError& error = errors.outputs[i];
    for (size_t group = 0; group < in_groups[i].size(); ++group) {
      const auto& [noises, elements] = in_groups[i][group];
      const double harm = bounded_ratio(std::reduce(noises.begin(), noises.end()),
                                        elements * groups_[i].powers[group]);
      if (harm > error.harm()) added[i] = noises;  // This group decides which sample is worst.
      error.group_harm = std::max(error.group_harm, harm);
    }
  }
  const std::vector<double>& noises = added[&errors.worst() - errors.outputs.data()];
  const auto worst = references_.begin() + (std::ranges::max_element(noises) - noises.begin());
  std::rotate(references_.begin(), worst, worst + 1);
  return errors;
}

}  // namespace edgewise::quant
