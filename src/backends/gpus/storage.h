// Stores float32 tensors as float16, and finds those that do not fit.
#pragma once

#include "program/program.h"

namespace edgewise::gpus {

/// Thrown only where tensors are stored as float16. Its text is such as "an input is too large".
class OutOfRange : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What becomes of a tensor in float16.
enum class Fit : uint8_t {
  kFits,
  kTooLarge,  ///< A finite value turns infinite.
  kTooSmall,  ///< It is not all zero, but even its largest value is below `least`.
};
Fit to_float16(std::span<const float> from, uint16_t* to, float least = kSmallestNormalHalf);

/// Operand `i` of `step` is `bytes`. Throws OutOfRange.
std::vector<uint16_t> weights_in_float16(const Bytes& bytes, const Step& step, size_t i);

/// How a device holds the operands of steps. Below, `i` is the index of an operand.
class Storage {
 public:
  /// With `float16`, float32 tensors are stored as float16, but for those that the plan keeps in
  /// float32.
  explicit Storage(bool float16) : float16_(float16) {}

  bool is_float16(const Step& step, size_t i) const {
    return float16_ && step.operand(i).type.dtype == DType::kFloat32 && !step.keeps_float32(i);
  }
  /// The size of its buffer up to its last element.
  int64_t bytes_of(const Step& step, size_t i) const {
    return step.operand(i).end_bytes() / (is_float16(step, i) ? 2 : 1);
  }

  /// Writes the input of an upload as the device is to hold it. Throws OutOfRange.
  void stage(const Step& upload, const std::byte* from, std::byte* to) const;
  /// The reverse, for the output of a download.
  void unstage(const Step& download, const std::byte* from, std::byte* to) const;

 private:
  bool float16_;
};

}  // namespace edgewise::gpus
