#include "backends/opencl/gpu.h"

#include "backends/gpus/program.h"
#include "backends/opencl/pipeline.h"

namespace edgewise::opencl {
namespace {

Launches checked_launches(const Kernels& kernels, const Step& step) {
  require_countable(step, kGpu);
  if (is_transfer(step)) return {};
  Launches launches = is_in_reach(step) ? launches_for(kernels, step) : Launches{};
  require_kernel(
      !launches.empty() && (launches[0].function == "elementwise" || !mixes_precisions(step)),
      step);
  return launches;
}

class GpuProgram final : public NarrowProgram<Pipeline> {
 public:
  GpuProgram(const Gpu& gpu, const Program& program, const Kernels& kernels)
      : NarrowProgram(program, gpu.options(), gpu.context().hardware().has("cl_khr_fp16")),
        gpu_(gpu) {
    launches_.reserve(program.steps.size());
    for (const Step& step : program.steps) {
      launches_.push_back(step.runtime == kGpu ? checked_launches(kernels, step) : Launches{});
    }
    start();
  }

  Outcome run(size_t first, std::span<const HostBuffers> buffers,
              std::span<double> milliseconds) override {
    require_driver();
    return NarrowProgram::run(first, buffers, milliseconds);
  }

 private:
  std::unique_ptr<Pipeline> make_pipeline(bool float16) const override {
    std::unique_ptr<Pipeline> pipeline;
    gpu_.with_shared([&](Gpu::Shared& shared) {
      pipeline = std::make_unique<Pipeline>(gpu_, shared, program(), launches_, float16);
    });
    return pipeline;
  }

  const Gpu& gpu_;
  std::vector<Launches> launches_;  ///< For each step.
};

}  // namespace

std::unique_ptr<DeviceProgram> Gpu::load(const Program& program) const {
  const auto target = std::ranges::find(program.target.runtimes, kGpu, &RuntimeTarget::runtime);
  require<InvalidModelError>(target != program.target.runtimes.end(),
                             "the plan does not say which GPU it is for");
  return load(program, kernels_of(find_family(target->family)));
}

std::unique_ptr<DeviceProgram> Gpu::load(const Program& program, const Kernels& kernels) const {
  require_driver();
  return std::make_unique<GpuProgram>(*this, program, kernels);
}

void Gpu::with_shared(const std::function<void(Shared&)>& use) const {
  std::unique_lock lock(mutex_);
  std::erase_if(shared_.weights, [](const auto& entry) { return entry.second.expired(); });
  const bool images_built = shared_.images_build;
  use(shared_);
  std::vector<std::string> notices = shared_.programs.take_notices();
  if (images_built && !shared_.images_build) {
    notices.emplace_back(
        "the GPU's driver cannot build kernels that read images; they read buffers");
  }
  lock.unlock();
  for (const std::string& notice : notices) options_.notify(notice);
}

}  // namespace edgewise::opencl
