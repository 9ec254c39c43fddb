#include "backends/cpu/kernel.h"

namespace edgewise::cpu {

bool is_plain_float(const Step& step) {
  const auto plain = [](const Operand& operand) {
    return operand.type.dtype == DType::kFloat32 && operand.type.count() > 0;
  };
  return std::ranges::all_of(step.inputs, plain) && std::ranges::all_of(step.outputs, plain);
}

int64_t Workload::tasks(int per_thread) const {
  constexpr double kShortestTask = 1500;
  const auto affordable = static_cast<int64_t>(std::min(nanoseconds / kShortestTask, 1e9));
  if (threads == 1 || affordable < 2) return 1;
  return affordable < threads ? affordable
                              : std::min<int64_t>(affordable / threads, per_thread) * threads;
}

}  // namespace edgewise::cpu
