#include "quantize/error_meter.h"

#include <cmath>
#include <map>
#include <numeric>

namespace edgewise::quant {
namespace {

/// From 200 dB to -200 dB.
constexpr double kLeastRatio = 1e-20;
constexpr double kMostRatio = 1e20;
/// Besides the held-out ones, which may be too few to show each channel's range.
constexpr int64_t kSamplesForBands = 32;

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
  return node->op.is(Op::kArgMax, Op::kArgMin);
}

bool is_all_nan(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (!std::isnan(tensor.get(i))) return false;
  }
  return tensor.count() > 0;
}

double noise_in(const Band& band, const Tensor& exact, const Tensor& actual) {
  double noise = 0;
  for (const int64_t i : band.elements) {
    const double expected = exact.get(i), error = actual.get(i) - expected;
    if (std::abs(expected) < kMaskedValue) noise += error * error;
  }
  return noise;
}

}  // namespace

void NoiseMeter::add(double exact, double actual) {
  if (holds_labels_) {
    signal_ += exact != 0 || actual != 0 ? 1 : 0;
    noise_ += exact != actual ? 1 : 0;
  } else if (std::abs(exact) < kMaskedValue) {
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
  return bounded_ratio(noise_, signal_power(count_, sum_, signal_));
}

double NoiseMeter::sqnr_db() const { return decibels(ratio()); }

bool NoiseMeter::is_finite() const { return std::isfinite(noise_); }

double OutputError::sqnr_db() const { return std::min(whole.sqnr_db(), decibels(band_harm)); }

size_t OutputErrors::worst() const {
  return std::ranges::max_element(outputs, {}, &OutputError::harm) - outputs.begin();
}

OutputMeter::OutputMeter(const Graph& graph, const Workbench& bench) : bench_(bench) {
  for (const Port& output : graph.outputs) {
    empty_.outputs.push_back({NoiseMeter(holds_labels(graph, output.value))});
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
  find_bands(graph, runner);
  try {
    Reference silence;
    for (const Tensor& output : runner.run(inputs({}))) silence.outputs.push_back(output.copy());
    references_.push_back(std::move(silence));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a model need not take zeros.
  }
}

void OutputMeter::find_bands(const Graph& graph, Runner& runner) {
  std::vector<BandFinder> finders;
  finders.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs)
    finders.emplace_back(trace_channels(graph, output.value));
  const auto add = [&](std::span<const Tensor> outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) finders[i].add(outputs[i]);
  };
  for (const Reference& reference : references_) add(reference.outputs);
  bench_.for_samples("finding the outputs' ranges",
                     spread(bench_.survey.ordinary, kSamplesForBands),
                     [&](auto inputs) { add(runner.run(inputs)); });
  for (const BandFinder& finder : finders) bands_.push_back(finder.bands());
}

std::vector<Tensor> OutputMeter::inputs(std::optional<int64_t> sample) const {
  std::vector<Tensor> tensors = bench_.samples.read(sample.value_or(bench_.survey.held_out[0]));
  for (Tensor& tensor : tensors) {
    if (!sample && is_float(tensor.dtype())) tensor = Tensor(tensor.type());
  }
  return tensors;
}

OutputErrors OutputMeter::measure(const Graph& quantized, int64_t samples) {
  /// The noise that each sample adds to an output, and to each of its bands.
  struct Noises {
    std::vector<double> whole;
    std::map<const Band*, std::vector<double>> bands;
  };
  Runner runner(quantized, bench_);
  OutputErrors errors = empty_;
  std::vector<Noises> added(errors.outputs.size());
  double measured = 0;
  for (const auto& [sample, exact] : references_) {
    if (sample && samples-- == 0) break;
    if (sample) ++measured;
    const std::span<const Tensor> found = runner.run(inputs(sample));
    for (size_t i = 0; i < found.size(); ++i) {
      NoiseMeter& meter = errors.outputs[i].whole;
      const double before = meter.noise();
      if (sample) {
        meter.add(exact[i], found[i]);
      } else {
        meter.add_non_finite(exact[i], found[i]);
      }
      added[i].whole.push_back(meter.is_finite() ? meter.noise() - before : HUGE_VAL);
      for (const Band& band : bands_[i]) {
        added[i].bands[&band].push_back(sample ? noise_in(band, exact[i], found[i]) : 0);
      }
    }
  }

  std::vector<std::span<const double>> deciding(added.size());
  for (size_t i = 0; i < added.size(); ++i) {
    OutputError& error = errors.outputs[i];
    deciding[i] = added[i].whole;
    for (const auto& [band, noises] : added[i].bands) {
      const double harm =
          bounded_ratio(std::reduce(noises.begin(), noises.end()), measured * band->power);
      if (harm > error.harm()) deciding[i] = noises;
      error.band_harm = std::max(error.band_harm, harm);
    }
  }
  const std::span<const double> noises = deciding[errors.worst()];
  const auto worst = references_.begin() + (std::ranges::max_element(noises) - noises.begin());
  std::rotate(references_.begin(), worst, worst + 1);
  return errors;
}

}  // namespace edgewise::quant
