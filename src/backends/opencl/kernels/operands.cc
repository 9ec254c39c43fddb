#include "backends/opencl/kernels/operands.h"

#include "ops/convolution.h"

namespace edgewise::opencl {

bool starts_on_texels(const Layout& starts) {
  return starts.offset() % 4 == 0 &&
         std::ranges::all_of(starts.modes(), [](const Mode& m) { return m.stride % 4 == 0; });
}

bool has_kernel(const Activation& activation) {
  return !activation ||
         source_of("activations").find(fmt::format("#define {}(", name_of(activation.kind))) !=
             std::string_view::npos;
}

std::pair<float, float> define_activation(Launch& launch, const Activation& activation) {
  const Activation chosen = or_identity(activation);
  launch.define("ACTIVATION", name_of(chosen.kind));
  return {static_cast<float>(chosen.alpha), static_cast<float>(chosen.beta)};
}

std::optional<Epilogue> epilogue_of(const Step& step, Launch& launch) {
  define_activation(launch, step.op.activation());
  return gpus::epilogue_of(step);
}

}  // namespace edgewise::opencl
