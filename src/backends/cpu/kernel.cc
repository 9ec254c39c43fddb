#include "backends/cpu/kernel.h"

#include <numeric>

namespace edgewise::cpu {

bool has_elements(const Step& step) {
  const auto filled = [](const Operand& operand) { return operand.type.count() > 0; };
  return std::ranges::all_of(step.inputs, filled) && std::ranges::all_of(step.outputs, filled);
}

bool is_plain_float(const Step& step) {
  const auto is_float32 = [](const Operand& operand) {
    return operand.type.dtype == DType::kFloat32;
  };
  return has_elements(step) && std::ranges::all_of(step.inputs, is_float32) &&
         std::ranges::all_of(step.outputs, is_float32);
}

std::vector<Candidate> in_place_candidates(const Request& request, size_t inputs) {
  std::vector<size_t> overwritable(inputs);
  std::iota(overwritable.begin(), overwritable.end(), 0);
  std::vector<Candidate> candidates;
  for (Step& step : request.in_offered_layouts(inputs))
    candidates.push_back({std::move(step), overwritable});
  return candidates;
}

int64_t Workload::tasks(int per_thread) const {
  constexpr double kShortestTask = 1500;
  // A run can be interrupted only between tasks.
  constexpr double kLongestTask = 1e8;
  const auto needed = static_cast<int64_t>(std::min(nanoseconds / kLongestTask, 1e6));
  if (needed > int64_t{per_thread} * threads || (threads == 1 && needed > 1)) {
    return round_up(needed, threads);
  }
  const auto affordable = static_cast<int64_t>(std::min(nanoseconds / kShortestTask, 1e9));
  if (threads == 1 || affordable < 2) return 1;
  return affordable < threads ? affordable
                              : std::min<int64_t>(affordable / threads, per_thread) * threads;
}

int64_t Workload::fine_tasks() const {
  constexpr double kShortEnough = 100'000;
  return tasks(static_cast<int>(std::clamp(nanoseconds / threads / kShortEnough, 8.0, 64.0)));
}

}  // namespace edgewise::cpu
