// Whether two models compute the same.
#pragma once

#include <optional>

#include "base/tensor.h"
#include "edgewise/compare.h"
#include "program/program.h"

namespace edgewise {

/// For each tensor of `b`, the position of its counterpart in `a`: the one of the same name, or
/// else the next that no name claims. Nothing if their numbers differ.
std::optional<std::vector<size_t>> counterparts(std::span<const TensorInfo> a,
                                                std::span<const TensorInfo> b);

/// The same elements under the shape `wanted`, which may have dynamic dimensions. It may differ
/// from the tensor's by axes of size 1, or as NHWC differs from NCHW. Otherwise nothing.
std::optional<Tensor> rearranged(const Tensor& tensor, std::span<const int64_t> wanted);

struct Outputs {
  std::vector<TensorInfo> infos;
  std::vector<Tensor> tensors;
};

/// For outputs from the same inputs. Integers must be equal, and NaN agrees with NaN.
Agreement check_outputs(const Outputs& a, const Outputs& b, double tolerance);

/// Goes by the samples that profiles keep, if they were taken on the same inputs.
Agreement check_samples(const PlanProfile& a, const PlanProfile& b, double tolerance);

}  // namespace edgewise
