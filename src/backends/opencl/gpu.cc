#include "backends/opencl/gpu.h"

#include "backends/opencl/pipeline.h"

namespace edgewise::opencl {
namespace {

bool is_on_device(const Operand& operand) { return operand.space == Space::kDevice; }

bool is_transfer(const Step& step) {
  if (!step.is_copy() || (step.kernel != "upload" && step.kernel != "download")) return false;
  const Operand &from = step.inputs[0], &to = step.output();
  return is_on_device(step.kernel == "upload" ? to : from) &&
         is_on_device(from) != is_on_device(to) && from.layout.is_identity() &&
         to.layout.is_identity() && !from.packed_shape;
}

bool mixes_precisions(const Step& step) {
  for (size_t i = 1; i < step.operand_count(); ++i) {
    if (step.keeps_float32(i) != step.keeps_float32(0)) return true;
  }
  return false;
}

/// A step may come from a file, and validate() knows nothing of kernels.
Launches checked_launches(const Kernels& kernels, const Step& step) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Layout& layout = step.operand(i).layout;
    if (std::max(layout.count(), layout.end_position()) > kMostElements) {
      fail_on_device(
          fmt::format("a tensor has more than {} elements, which is the limit", kMostElements));
    }
  }
  if (is_transfer(step)) return {};
  const auto is_in_reach = [](const Operand& x) {
    return is_on_device(x) || x.space == Space::kWeights;
  };
  const bool in_reach = std::ranges::all_of(step.inputs, is_in_reach) &&
                        std::ranges::all_of(step.outputs, is_on_device);
  Launches launches =
      in_reach && step.op != Op::kDelegate ? launches_for(kernels, step) : Launches{};
  if (!launches.empty() && launches[0].function != "elementwise" && mixes_precisions(step))
    launches = {};
  require<UnsupportedError>(!launches.empty(), "the GPU has no kernel '{}' that takes its operands",
                            step.kernel);
  return launches;
}

/// A pipeline in float16 for as long as the values allow, and then one in float32.
class GpuProgram final : public DeviceProgram {
 public:
  GpuProgram(const Gpu& gpu, const Program& program, const Kernels& kernels)
      : gpu_(gpu), program_(program) {
    launches_.reserve(program.steps.size());
    for (const Step& step : program.steps) {
      launches_.push_back(step.runtime == kGpu ? checked_launches(kernels, step) : Launches{});
    }
    const GpuPrecision wanted = gpu.options().gpu_precision;
    float16_ = wanted == GpuPrecision::kAuto ? gpu.context().hardware().has("cl_khr_fp16")
                                             : wanted == GpuPrecision::kFloat16;
    try {
      bind();
    } catch (const OutOfRange& cause) {
      fall_back_to_float32(cause);
    }
  }

  Outcome run(size_t first, std::span<const HostBuffers> buffers,
              std::span<double> milliseconds) override {
    require_driver();
    if (pipeline_ == nullptr) bind();
    try {
      pipeline_->run(first, buffers, milliseconds);
      return Outcome::kDone;
    } catch (const OutOfRange& cause) {
      fall_back_to_float32(cause);
      return Outcome::kRestart;
    }
  }

  std::string_view precision(size_t step) const override {
    const Step& own = program_.steps[step];
    const bool in_float16 = float16_ && own.hints.float32_operands.empty();
    return in_float16 && own.output().type.dtype == DType::kFloat32 ? "float16" : "";
  }

 private:
  void bind() {
    gpu_.with_shared([&](Gpu::Shared& shared) {
      pipeline_ = std::make_unique<Pipeline>(gpu_, shared, program_, launches_, float16_);
    });
  }

  void fall_back_to_float32(const OutOfRange& cause) {
    pipeline_ = nullptr;
    float16_ = false;
    gpu_.options().notify(
        fmt::format("{} for float16, so the GPU goes on in float32", cause.what()));
    bind();
  }

  const Gpu& gpu_;
  const Program& program_;
  std::vector<Launches> launches_;  ///< For each step.
  bool float16_ = false;
  std::unique_ptr<Pipeline> pipeline_;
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
