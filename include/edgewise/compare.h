// Whether two models compute the same, which is faster, and why.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "edgewise/profile.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// Whether the outputs of two models, A and B, are the same.
struct Agreement {
  enum class Status : uint8_t { kAgree, kDisagree, kUnchecked };

  Status status = Status::kUnchecked;
  /// The largest difference, relative to the largest magnitude in its output.
  std::optional<double> error;
  /// Completes "the outputs agree: ", "disagree: " or "were not checked: ".
  std::string detail;
};

/// A copy of one model's tensor, as another model has it.
struct MatchedTensor {
  TensorInfo info;
  std::vector<std::byte> data;

  TensorView view() const { return {info.name, info.dtype, info.shape, data.data()}; }
};

/// Turns the inputs of one model into those of another, or gives nothing if they do not fit.
/// Tensors pair up by name, or else by position. Their shapes may differ by axes of size 1, or as
/// NHWC differs from NCHW, and `wanted` may have dynamic dimensions. Their types must be the same,
/// unless both are floats and it `converts_floats`.
std::optional<std::vector<MatchedTensor>> match_inputs(std::span<const TensorView> inputs,
                                                       std::span<const TensorInfo> wanted,
                                                       bool converts_floats = false);

/// Compares outputs from the same inputs, paired up as by match_inputs(). Floats may differ by
/// `tolerance` times the output's largest magnitude. Integers must be equal; NaN agrees with NaN.
Agreement check_outputs(std::span<const TensorView> a, std::span<const TensorView> b,
                        double tolerance);

/// What `edgewise compare` prints.
struct ComparisonReport {
  std::string table;
  std::string json;
  Agreement agreement;
  /// Remarks for standard error, such as that the profiles are from different processors.
  std::vector<std::string> notices;
};

/// One of two models that ran in turns.
struct TimedModel {
  std::string name;
  /// Its latency in each block of runs. Blocks must be independent samples, so each needs new
  /// sessions. Both models have the same number of blocks, and at least one.
  std::vector<double> block_ms;
  /// Of some further runs. It says how the latency is shared between the steps.
  Profile profile;
};

ComparisonReport compare_timings(const TimedModel& a, const TimedModel& b,
                                 const Agreement& agreement);

/// Compares two profiles of Edgewise's, or two of a device's. Outputs are checked by the samples
/// that our profiles keep, if they were taken on the same inputs. Throws InputError.
ComparisonReport compare_profiles(const std::filesystem::path& a, const std::filesystem::path& b,
                                  double tolerance);

}  // namespace edgewise
#pragma GCC visibility pop
