#include "backends/opencl/runtime.h"

#include "backends/opencl/tuner.h"

namespace edgewise::opencl {
namespace {

Handover handover_of(const Family& family) {
  return {family.transfer_nanoseconds, 1 / family.transfer_bytes_per_nanosecond, true};
}

class GpuRuntime final : public Runtime {
 public:
  explicit GpuRuntime(const Family& family)
      : backend_(family), kernels_(backend_.target().runtimes[0], backend_, handover_of(family)) {}

  RuntimeTarget target() const override { return kernels_.target(); }
  Handover handover() const override { return kernels_.handover(); }
  Verdict judge(const Graph& graph, const Node& node) const override {
    return kernels_.judge(graph, node);
  }

  Lowered lower(const Graph& segment, const PlanOptions& options) const override {
    if (options.tuning == nullptr || !options.tuning->measurer.has(kGpu)) {
      return kernels_.lower(segment, options);
    }
    Tuner tuner(backend_, *options.tuning);
    PlanOptions timed = options;
    timed.reprice = [&](std::vector<Unit>& units) { tuner.reprice(units); };
    Lowered lowered = kernels_.lower(segment, timed);
    tuner.choose_groups(lowered.steps);
    return lowered;
  }

 private:
  GpuBackend backend_;
  KernelRuntime kernels_;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* /*device*/) {
  return std::make_unique<GpuRuntime>(find_family(family));
}

}  // namespace edgewise::opencl
