// What gpus/operands.h leaves to OpenCL: bindings, images and activations.
#pragma once

#include "backends/gpus/operands.h"
#include "backends/opencl/cl/arguments.h"
#include "backends/opencl/kernel.h"

namespace edgewise::opencl {

inline Binding operand(size_t i, bool as_image = false) {
  return {as_image ? Binding::Kind::kImage : Binding::Kind::kOperand, static_cast<int64_t>(i)};
}
inline Binding output_of(const Step& step) { return operand(step.inputs.size()); }
inline Binding zeros(int64_t count = 0) { return {Binding::Kind::kZeros, count}; }
inline Binding operand_or_zeros(const Step& step, size_t i) {
  return i < step.inputs.size() ? operand(i) : zeros();
}

/// Whether each run of adjacent elements, which the last mode stands for, starts on a texel.
bool starts_on_texels(const Layout& starts);

bool has_kernel(const Activation& activation);
/// Selects the activation for a launch, and gives its alpha and beta.
std::pair<float, float> define_activation(Launch& launch, const Activation& activation);
/// Of a Linear or a convolution. It also selects the activation.
std::optional<Epilogue> epilogue_of(const Step& step, Launch& launch);

/// A softmax over the rows of `arguments`. Attention uses it too.
Launch softmax_launch(const Family& family, const Normalization& arguments, bool logarithm);

}  // namespace edgewise::opencl
