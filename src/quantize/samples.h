#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace edgewise::quant {

/// Calibration samples in a temporary file that has no name, so that they can be read many times
/// and take no memory.
class Samples {
 public:
  explicit Samples(std::vector<TensorInfo> inputs);

  std::span<const TensorInfo> inputs() const { return inputs_; }
  int64_t size() const { return std::ssize(labels_); }
  const std::string& label(int64_t sample) const { return labels_[sample]; }

  /// Takes one buffer for each input. Throws if one holds NaN.
  void add(std::string label, std::span<const void* const> data);
  std::vector<Tensor> read(int64_t sample) const;

 private:
  std::vector<TensorInfo> inputs_;
  int64_t sample_bytes_ = 0;
  std::vector<std::string> labels_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace edgewise::quant
