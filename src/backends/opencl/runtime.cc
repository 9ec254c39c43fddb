#include "plan/runtime.h"
#include "backends/gpus/tuner.h"
#include "backends/opencl/backend.h"

namespace edgewise::opencl {
namespace {

/// The shares of the allowance at which no more kernels, and no more work-groups, are started.
constexpr double kKernelsEnd = 0.5;
constexpr double kGroupsEnd = 0.9;

Tuner::Contest in_each_group(const GpuBackend& backend, const Step& step) {
  const Launch launch = launches_for(backend.kernels(), at_typical_sizes(step)).at(0);
  const std::vector<Group>& groups = backend.family().groups;
  Tuner::Contest contest = {step};
  if (launch.teams || launch.group != groups[0] || launch.grid[0] * launch.grid[1] == 1) {
    return contest;
  }
  for (const Group& group : std::span(groups).subspan(1)) {
    contest.emplace_back(step).hints.work_group = to_ints(group);
  }
  return contest;
}

class GpuRuntime final : public KernelRuntime {
 public:
  GpuRuntime(std::unique_ptr<GpuBackend> backend, const Handover& handover)
      : KernelRuntime(backend->target().runtimes[0], *backend, handover),
        backend_(std::move(backend)) {}

  Lowered lower(const Graph& segment, const PlanOptions& options) const override {
    if (options.tuning == nullptr || !options.tuning->measurer.has(kGpu)) {
      return KernelRuntime::lower(segment, options);
    }
    Tuner tuner(backend_->target(), *options.tuning);
    PlanOptions timed = options;
    timed.reprice = [&](std::vector<Unit>& units) { tuner.reprice(units, kKernelsEnd); };
    Lowered lowered = KernelRuntime::lower(segment, timed);
    tuner.choose_hints(lowered.steps, std::bind_front(in_each_group, std::cref(*backend_)),
                       kGroupsEnd);
    return lowered;
  }

 private:
  std::unique_ptr<GpuBackend> backend_;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* /*device*/) {
  const Family& gpus = find_family(family);
  const Handover handover{gpus.transfer_nanoseconds, 1 / gpus.transfer_bytes_per_nanosecond, true};
  return std::make_unique<GpuRuntime>(std::make_unique<GpuBackend>(gpus), handover);
}

}  // namespace edgewise::opencl
