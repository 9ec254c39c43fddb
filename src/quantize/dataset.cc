#include "quantize/dataset.h"

#include <fmt/ranges.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numbers>
#include <set>

#include "base/checksum.h"
#include "base/notice.h"
#include "base/platform/files.h"
#include "program/program.h"

namespace edgewise::quant {
namespace {

/// Two to calibrate on, and two to check on.
constexpr int64_t kLeastOrdinary = 4;
constexpr int64_t kLeastHeldOut = 2;
constexpr int64_t kMostHeldOut = 16;
/// A range so much too wide leaves the other samples three bits of eight.
constexpr double kOutlierFactor = 32;

void check_file(bool succeeded) {
  if (succeeded) return;
  fail<SystemError>(
      "cannot keep the samples in a temporary file: {}; set TMPDIR to a folder with room",
      std::strerror(errno));
}

std::FILE* open_nameless_file() {
  const int descriptor = platform::create_scratch_file();
  check_file(descriptor >= 0);
  std::FILE* file = fdopen(descriptor, "w+b");
  check_file(file != nullptr);
  return file;
}

/// Infinities pass, since an attention mask is made of them.
void refuse_nan(const TensorInfo& input, const void* data) {
  if (!is_float(input.dtype)) return;
  for (int64_t i = 0, count = element_count(input.shape); i < count; ++i) {
    if (!std::isnan(load_float(input.dtype, data, i))) continue;
    const int64_t batch = input.shape.size() > 1 ? input.shape[0] : 1;
    fail<InputError>(
        "input '{}' holds NaN, at element {}{}; repair or remove the sample", input.name, i,
        batch > 1 ? fmt::format(" (item {} of {})", i * batch / count + 1, batch) : "");
  }
}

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
struct InputValues {
  void add(const TensorRef& values) {
    double& peak = peaks.emplace_back();
    for (int64_t i = 0, end = values.count(); i < end; ++i) {
      const double value = values.get(i);
      peak = std::max(peak, std::abs(value));
      if (std::isinf(value)) continue;
      least = std::min(least, value);
      greatest = std::max(greatest, value);
      sum += value;
      ++count;
    }
  }

  InputReport report(const std::string& name) const {
    return count == 0 ? InputReport{name} : InputReport{name, least, greatest, sum / count};
  }

  std::vector<double> peaks;  ///< The largest magnitude in each sample.
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  double sum = 0;
  double count = 0;
};

/// Lists the samples that are no duplicates, and returns what each input holds in them.
std::vector<InputValues> scan_samples(Dataset& data) {
  std::vector<InputValues> values(data.samples.inputs().size());
  std::set<std::vector<ContentKey>> seen;
  for (int64_t sample = 0; sample < data.samples.size(); ++sample) {
    const std::vector<Tensor> tensors = data.samples.read(sample);
    std::vector<ContentKey> key;
    key.reserve(tensors.size());
    for (const Tensor& x : tensors) key.emplace_back(std::span(x.storage(), x.type().bytes()));
    if (!seen.insert(std::move(key)).second) continue;
    data.calibration.push_back(sample);
    for (size_t i = 0; i < tensors.size(); ++i) values[i].add(tensors[i].ref());
    if (!std::ranges::all_of(tensors, is_blank)) data.ordinary.push_back(sample);
  }
  return values;
}

/// An outlier would drown the errors of the other samples, so it is never held out.
void set_outliers_apart(Dataset& data, const std::string& input, const std::vector<double>& peaks) {
  std::vector<double> sorted = peaks;
  std::erase(sorted, 0.0);
  std::ranges::sort(sorted);
  const double typical = sorted.empty() ? 0 : sorted[(sorted.size() - 1) / 2];
  for (size_t i = 0; i < peaks.size(); ++i) {
    if (peaks[i] <= kOutlierFactor * typical) continue;
    std::erase(data.ordinary, data.calibration[i]);
    if (!data.outlier.empty()) continue;
    data.outlier = fmt::format(
        "{}: input '{}' reaches {:.3g}, where a typical sample reaches {:.3g}; check that all "
        "samples have the same preprocessing",
        data.samples.label(data.calibration[i]), input, peaks[i], typical);
  }
}

/// Takes one ordinary sample from each equal part of the list.
void hold_out(Dataset& data) {
  const int64_t all = std::ssize(data.ordinary);
  const int64_t count = std::clamp(all / 4, kLeastHeldOut, kMostHeldOut);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * all / count, length = (i + 1) * all / count - first;
    data.held_out.push_back(data.ordinary[first + scattered_index(i + 1, length)]);
  }
  for (const int64_t sample : data.held_out) {
    std::erase(data.calibration, sample);
    std::erase(data.ordinary, sample);
  }
}

}  // namespace

SampleFile::SampleFile(std::vector<TensorInfo> inputs)
    : inputs_(std::move(inputs)), file_(open_nameless_file(), std::fclose) {}

void SampleFile::add(std::string label, std::span<const TensorView* const> views) {
  check_file(fseeko(file_.get(), bytes_, SEEK_SET) == 0);
  Entry entry{std::move(label), bytes_};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorInfo input{inputs_[i].name, inputs_[i].dtype, to_ints(views[i]->shape)};
    refuse_nan(input, views[i]->data);
    const int64_t bytes = type_of(input).bytes();
    check_file(bytes == 0 || std::fwrite(views[i]->data, bytes, 1, file_.get()) == 1);
    bytes_ += bytes;
    entry.shapes.push_back(input.shape);
  }
  check_file(std::fflush(file_.get()) == 0);
  entries_.push_back(std::move(entry));
}

std::vector<Tensor> SampleFile::read(int64_t sample) const {
  const Entry& entry = entries_[sample];
  check_file(fseeko(file_.get(), entry.offset, SEEK_SET) == 0);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& tensor =
        tensors.emplace_back(TensorType{inputs_[i].dtype, Shape(entry.shapes[i])});
    const size_t bytes = tensor.type().bytes();
    check_file(bytes == 0 || std::fread(tensor.data<void>(), bytes, 1, file_.get()) == 1);
  }
  return tensors;
}

Dataset split_samples(SampleFile samples, const NoticeHandler& on_notice) {
  Dataset data{std::move(samples)};
  const std::vector<InputValues> values = scan_samples(data);
  const int64_t given = data.samples.size(), distinct = std::ssize(data.calibration);
  const int64_t not_blank = std::ssize(data.ordinary);
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorInfo& input = data.samples.inputs()[i];
    data.inputs.push_back(values[i].report(input.name));
    if (is_float(input.dtype)) set_outliers_apart(data, input.name, values[i].peaks);
  }

  const int64_t ordinary = std::ssize(data.ordinary);
  std::vector<std::string> kinds;
  for (const auto& [kind, count] :
       {std::pair("duplicates", given - distinct),
        std::pair("blank or constant", distinct - not_blank),
        std::pair("far larger than the others", not_blank - ordinary)}) {
    if (count > 0) kinds.push_back(fmt::format("{}: {}", kind, count));
  }
  const std::string uncounted = kinds.empty() ? "" : fmt::format(" ({})", fmt::join(kinds, "; "));
  require<InputError>(
      ordinary >= kLeastOrdinary,
      "too few samples to calibrate on and to check the result with: {} given{}. Give at least {} "
      "different real inputs, each a whole batch; about a hundred is best",
      given, uncounted, kLeastOrdinary);
  if (not_blank < given) notify(on_notice, "{} of {} samples count{}", ordinary, given, uncounted);
  if (!data.outlier.empty()) notify(on_notice, data.outlier);
  hold_out(data);
  return data;
}

std::vector<int64_t> spread(std::span<const int64_t> samples, int64_t count) {
  std::vector<int64_t> chosen(std::min<int64_t>(count, std::ssize(samples)));
  for (size_t i = 0; i < chosen.size(); ++i)
    chosen[i] = samples[i * samples.size() / chosen.size()];
  return chosen;
}

int64_t scattered_index(int64_t n, int64_t size) {
  return static_cast<int64_t>(std::fmod(static_cast<double>(n) * std::numbers::phi, 1) * size);
}

}  // namespace edgewise::quant
