#include "quantize/error_meter.h"

#include <cmath>

namespace edgewise::quant {
namespace {

/// From 200 dB to -200 dB.
constexpr double kLeastRatio = 1e-20;
constexpr double kMostRatio = 1e20;

double bounded_ratio(double noise, double signal) {
  if (noise == 0) return 0;
  return noise / signal < kMostRatio ? noise / signal : kMostRatio;
}

bool holds_labels(const Graph& graph, ValueId value) {
  if (graph.type(value).dtype == DType::kBool) return true;
  const Node* node = graph.producer(value);
  if (node == nullptr) return false;
  if (node->op == "View" || node->op == "Cast") return holds_labels(graph, node->inputs[0]);
  return node->op == "ArgMax" || node->op == "ArgMin";
}

bool is_all_nan(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (!std::isnan(tensor.get(i))) return false;
  }
  return tensor.count() > 0;
}

}  // namespace

void NoiseMeter::add(double exact, double actual) {
  constexpr double kMasked = 1e30;
  if (holds_labels_) {
    signal_ += exact != 0 || actual != 0 ? 1 : 0;
    noise_ += exact != actual ? 1 : 0;
  } else if (std::abs(exact) < kMasked) {
    ++count_;
    sum_ += exact;
    signal_ += exact * exact;
    noise_ += (actual - exact) * (actual - exact);
  }
}

void NoiseMeter::add(const Tensor& exact, const Tensor& actual) {
  if (exact.dtype() == DType::kFloat32) {
    const std::span<const float> expected = floats_of(exact), found = floats_of(actual);
    for (size_t i = 0; i < expected.size(); ++i) add(expected[i], found[i]);
  } else {
    for (int64_t i = 0; i < exact.count(); ++i) add(exact.get(i), actual.get(i));
  }
}

void NoiseMeter::add_non_finite(const Tensor& exact, const Tensor& actual) {
  for (int64_t i = 0; i < exact.count(); ++i) {
    if (!std::isfinite(actual.get(i))) add(exact.get(i), actual.get(i));
  }
}

double NoiseMeter::ratio() const {
  const double share = bounded_ratio(noise_, signal_);
  return holds_labels_ ? share * share : share;
}

double NoiseMeter::harm() const {
  if (noise_ == 0) return 0;
  // One wrong label may be a near tie, however few there are.
  if (holds_labels_) return std::pow((noise_ - 1) / signal_, 2);
  // The lower bound leaves room for rounding in an output that does not vary at all.
  const double variation = signal_ - sum_ * sum_ / count_;
  return bounded_ratio(noise_, std::clamp(10 * variation, 1e-6 * signal_, signal_));
}

double NoiseMeter::sqnr_db() const { return -10 * std::log10(std::max(ratio(), kLeastRatio)); }

bool NoiseMeter::is_finite() const { return std::isfinite(noise_); }

size_t OutputErrors::worst() const {
  return std::ranges::max_element(outputs, {}, &NoiseMeter::harm) - outputs.begin();
}

OutputMeter::OutputMeter(const Graph& graph, const Workbench& bench) : bench_(bench) {
  for (const Port& output : graph.outputs) {
    empty_.outputs.emplace_back(holds_labels(graph, output.value));
  }
  Runner runner(graph, bench);
  bench.for_samples("running the float model", bench.survey.held_out, [&](auto inputs) {
    Reference reference{bench.survey.held_out[references_.size()]};
    for (const Tensor& output : runner.run(inputs)) {
      require(!is_all_nan(output),
              "it makes all of the float model's output '{}' NaN; check its values and its "
              "preprocessing",
              graph.outputs[reference.outputs.size()].name);
      reference.outputs.push_back(output.copy());
    }
    references_.push_back(std::move(reference));
  });
  try {
    Reference silence;
    for (const Tensor& output : runner.run(inputs({}))) silence.outputs.push_back(output.copy());
    references_.push_back(std::move(silence));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a model need not take zeros.
  }
}

std::vector<Tensor> OutputMeter::inputs(std::optional<int64_t> sample) const {
  std::vector<Tensor> tensors = bench_.samples.read(sample.value_or(bench_.survey.held_out[0]));
  for (Tensor& tensor : tensors) {
    if (!sample && is_float(tensor.dtype())) tensor = Tensor(tensor.type());
  }
  return tensors;
}

OutputErrors OutputMeter::measure(const Graph& quantized, int64_t samples) {
  Runner runner(quantized, bench_);
  OutputErrors errors = empty_;
  std::vector<std::vector<double>> added(errors.outputs.size());  // By output and sample.
  for (const auto& [sample, exact] : references_) {
    if (sample && samples-- == 0) break;
    const std::span<const Tensor> found = runner.run(inputs(sample));
    for (size_t i = 0; i < found.size(); ++i) {
      NoiseMeter& meter = errors.outputs[i];
      const double before = meter.noise();
      if (sample) {
        meter.add(exact[i], found[i]);
      } else {
        meter.add_non_finite(exact[i], found[i]);
      }
      added[i].push_back(meter.is_finite() ? meter.noise() - before : HUGE_VAL);
    }
  }
  const std::vector<double>& noises = added[errors.worst()];
  const auto worst = references_.begin() + (std::ranges::max_element(noises) - noises.begin());
  std::rotate(references_.begin(), worst, worst + 1);
  return errors;
}

}  // namespace edgewise::quant
