#include "compiler/planning.h"

#include "backends/cpu/backend.h"
#include "backends/opencl/runtime.h"
#include "backends/qnn/runtime.h"
#include "exec/working_memory.h"
#include "plan/bands.h"

namespace edgewise {

std::unique_ptr<Runtime> make_runtime(std::string_view name, std::string_view family,
                                      const Device* device) {
  return name == "gpu" ? opencl::make_runtime(family, device) : qnn::make_runtime(family, device);
}

Plan plan_within(const MemoryLimit& limit, const Graph& graph, const cpu::Isa& isa,
                 const std::function<Plan(const Graph&)>& make) {
  Plan plan = make(graph);
  if (limit.bytes == 0) return plan;
  const cpu::CpuBackend backend(isa);
  const auto bytes_of = [&](const Plan& each) {
    return working_bytes(each.program, isa.micro != nullptr ? &backend : nullptr, limit.threads);
  };
  int64_t least = bytes_of(plan);
  if (least <= limit.bytes) return plan;

  // The tries do not depend on the limit, so the size that the error gives is sure to be met.
  constexpr int kTries = 7;
  int64_t largest_tensor = least / 2;
  for (int i = 0; i < kTries; ++i, largest_tensor /= 2) {
    plan = make(in_bands(graph, largest_tensor));
    least = std::min(least, bytes_of(plan));
    if (least <= limit.bytes) return plan;
  }
  fail(
      "it needs {} bytes of working memory on {} thread{}, even in tiles, but the limit is {}; "
      "raise the limit, or use smaller inputs",
      least, limit.threads, limit.threads == 1 ? "" : "s", limit.bytes);
}

}  // namespace edgewise
