// The user's samples, split into those to calibrate on and those to check the result with.
#pragma once

#include <cstdio>

#include "base/attributes.h"
#include "base/tensor.h"
#include "edgewise/quantize.h"

namespace edgewise::quant {

/// Samples in a temporary file that has no name. They can be read many times, and take no memory.
class SampleFile {
 public:
  explicit SampleFile(std::vector<TensorInfo> inputs);

  std::span<const TensorInfo> inputs() const { return inputs_; }
  int64_t size() const { return std::ssize(entries_); }
  const std::string& label(int64_t sample) const { return entries_[sample].label; }

  /// Takes one view for each input, of any shape. Throws if one holds NaN.
  void add(std::string label, std::span<const TensorView* const> views);
  std::vector<Tensor> read(int64_t sample) const;
  /// For each input.
  std::span<const Ints> shapes(int64_t sample) const { return entries_[sample].shapes; }

 private:
  struct Entry {
    std::string label;
    int64_t offset;
    std::vector<Ints> shapes;
  };

  std::vector<TensorInfo> inputs_;
  std::vector<Entry> entries_;
  int64_t bytes_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

struct Dataset {
  SampleFile samples;
  /// The samples that ranges, equalization and rounding learn from.
  std::vector<int64_t> calibration;
  /// The samples that every error is measured on. None of them equals one of `calibration`.
  std::vector<int64_t> held_out;
  /// Those of `calibration` that are neither blank nor outliers.
  std::vector<int64_t> ordinary;
  std::vector<InputReport> inputs;
  /// A sentence on a sample whose values dwarf the others', if there is one.
  std::string outlier;
};

/// Leaves out duplicates. Throws if too few samples are left to calibrate and to check on.
Dataset split_samples(SampleFile samples, const NoticeHandler& on_notice);

/// At most `count` of `samples`, spread evenly, since lists are often sorted by class.
std::vector<int64_t> spread(std::span<const int64_t> samples, int64_t count);

/// The nth of a sequence that covers 0 to `size` - 1 evenly, and falls in step with no pattern.
int64_t scattered_index(int64_t n, int64_t size);

}  // namespace edgewise::quant
