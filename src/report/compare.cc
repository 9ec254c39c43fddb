#include "edgewise/compare.h"

#include <cmath>

#include "base/error.h"
#include "base/median.h"
#include "report/comparison.h"
#include "report/device_report.h"
#include "report/profile_report.h"

namespace edgewise {
namespace {

/// Two copies of one container differ by about this much, as their pages happen to lie.
constexpr double kModelFloor = 0.02;
/// A profile is one session, at one time.
constexpr double kProfileFloor = 0.05;

Outputs copied(std::span<const TensorView> views) {
  Outputs copies;
  for (const TensorView& view : views) {
    copies.infos.push_back(
        {std::string(view.name), view.dtype, {view.shape.begin(), view.shape.end()}});
    const Tensor& tensor = copies.tensors.emplace_back(type_of(copies.infos.back()));
    std::copy_n(static_cast<const std::byte*>(view.data), tensor.type().bytes(),
                tensor.data<std::byte>());
  }
  return copies;
}

ComparisonReport rendered(const Comparison& comparison) {
  return {comparison_table(comparison), comparison_json(comparison), comparison.agreement};
}

}  // namespace

std::optional<std::vector<MatchedTensor>> match_inputs(std::span<const TensorView> inputs,
                                                       std::span<const TensorInfo> wanted) {
  const Outputs given = copied(inputs);
  const auto positions = counterparts(given.infos, wanted);
  if (!positions) return std::nullopt;
  std::vector<MatchedTensor> matched;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto tensor = rearranged(given.tensors[(*positions)[i]], wanted[i].shape);
    if (!tensor || tensor->dtype() != wanted[i].dtype) return std::nullopt;
    matched.push_back({{wanted[i].name, wanted[i].dtype, to_ints(tensor->shape())},
                       {tensor->storage(), tensor->storage() + tensor->type().bytes()}});
  }
  return matched;
}

Agreement check_outputs(std::span<const TensorView> a, std::span<const TensorView> b,
                        double tolerance) {
  return check_outputs(copied(a), copied(b), tolerance);
}

ComparisonReport compare_timings(const TimedModel& a, const TimedModel& b,
                                 const Agreement& agreement) {
  std::vector<double> ratios, levels;  // A level is the geometric mean of the two times.
  for (size_t i = 0; i < a.block_ms.size(); ++i) {
    ratios.push_back(b.block_ms[i] / a.block_ms[i]);
    levels.push_back(std::sqrt(a.block_ms[i] * b.block_ms[i]));
  }
  const Ratio ratio = ratio_of_blocks(ratios);
  const double a_ms = median(levels) / std::sqrt(ratio.estimate);
  return rendered({.a = {a.name, a.profile.threads, a_ms, a.profile.plans[0]},
                   .b = {b.name, b.profile.threads, a_ms * ratio.estimate, b.profile.plans[0]},
                   .agreement = agreement,
                   .ratio = ratio,
                   .floor = kModelFloor,
                   .blocks = ratios.size()});
}

ComparisonReport compare_profiles(const std::filesystem::path& file_a,
                                  const std::filesystem::path& file_b, double tolerance) {
  const std::string name_a = file_a.string(), name_b = file_b.string();
  require<InputError>(
      is_device_profile(file_a) == is_device_profile(file_b),
      "only one of {} and {} holds a device's figures; give two profiles of one kind", name_a,
      name_b);
  if (is_device_profile(file_a)) {
    const DeviceComparison comparison({name_a, read_device_profile(file_a)},
                                      {name_b, read_device_profile(file_b)});
    return {device_comparison_table(comparison), device_comparison_json(comparison)};
  }
  const Profile a = read_profile(file_a), b = read_profile(file_b);
  const auto same_shapes = [&](const PlanProfile& runs) {
    return std::ranges::equal(runs.plan.inputs, a.plans[0].plan.inputs, {}, &TensorInfo::shape,
                              &TensorInfo::shape);
  };
  const auto match = std::ranges::find_if(b.plans, same_shapes);
  const PlanProfile &runs_a = a.plans[0], &runs_b = match == b.plans.end() ? b.plans[0] : *match;
  ComparisonReport report = rendered({.a = {name_a, a.threads, median(runs_a.total_ms), runs_a},
                                      .b = {name_b, b.threads, median(runs_b.total_ms), runs_b},
                                      .agreement = check_samples(runs_a, runs_b, tolerance),
                                      .ratio = ratio_of_series(runs_a.total_ms, runs_b.total_ms),
                                      .floor = kProfileFloor});
  if (a.machine.name != b.machine.name) {
    report.notices.emplace_back("the profiles are from different processors");
  }
  return report;
}

std::string profile_table(const Profile& profile) { return report_table(profile); }
std::string profile_summary(const Profile& profile) { return report_summary(profile); }
std::string profile_report_json(const Profile& profile) { return report_json(profile); }
std::string profile_csv(const Profile& profile) { return report_csv(profile); }
std::string profile_trace(const Profile& profile) { return report_trace(profile); }
std::string profile_page(const Profile& profile) { return report_page(profile); }

std::string device_profile_table(const std::filesystem::path& file) {
  return device_report_table(read_device_profile(file));
}
std::string device_profile_json(const std::filesystem::path& file) {
  return device_report_json(read_device_profile(file));
}

}  // namespace edgewise
