#include "plan/runtime.h"
#include "backends/cuda/backend.h"
#include "backends/gpus/tuner.h"

namespace edgewise::cuda {
namespace {

class CudaRuntime final : public KernelRuntime {
 public:
  explicit CudaRuntime(const CudaBackend& backend)
      : KernelRuntime(backend.target().runtimes[0], backend,
                      {orin::kTransferNanoseconds, 1 / orin::kTransferBytesPerNanosecond, true}) {}

  Lowered lower(const Graph& segment, const PlanOptions& options) const override {
    if (options.tuning == nullptr || !options.tuning->measurer.has(kCuda)) {
      return KernelRuntime::lower(segment, options);
    }
    constexpr double kShareOfAllowance = 0.9;
    Tuner tuner({.runtimes = {target()}}, *options.tuning);
    PlanOptions timed = options;
    timed.reprice = [&](std::vector<Unit>& units) { tuner.reprice(units, kShareOfAllowance); };
    return KernelRuntime::lower(segment, timed);
  }
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(std::string_view /*family*/, const Device* /*device*/) {
  static const CudaBackend backend;
  return std::make_unique<CudaRuntime>(backend);
}

}  // namespace edgewise::cuda
