// Turns operands and attributes into the arguments of kernels. Each function is empty where the
// kernels cannot read a layout.
#pragma once

#include "backends/opencl/cl/arguments.h"
#include "backends/opencl/kernel.h"
#include "ops/activation.h"

namespace edgewise::opencl {

/// Tensors that are too large for this are refused on loading.
inline int narrow(int64_t value) { return static_cast<int>(value); }

inline Binding operand(size_t i, bool as_image = false) {
  return {as_image ? Binding::Kind::kImage : Binding::Kind::kOperand, static_cast<int64_t>(i)};
}
inline Binding output_of(const Step& step) { return operand(step.inputs.size()); }
inline Binding zeros(int64_t count = 0) { return {Binding::Kind::kZeros, count}; }
inline Binding operand_or_zeros(const Step& step, size_t i) {
  return i < step.inputs.size() ? operand(i) : zeros();
}

/// Whether all operands are float32, and none is packed but perhaps input `packed`.
bool is_plain_float(const Step& step, size_t packed = SIZE_MAX);

std::optional<Index> index_of(const Layout& layout);
/// Where each row of `length` adjacent elements starts.
std::optional<Index> rows_of(const Layout& layout, int64_t length);
std::optional<Matrices> matrices_of(const Layout& layout, int64_t rows, int64_t columns);
/// Whether it has one or two spatial axes, as a FeatureMap needs.
inline bool is_image(const Operand& x) { return x.type.rank() == 3 || x.type.rank() == 4; }
std::optional<FeatureMap> feature_map_of(const Operand& operand);
/// And with adjacent channels.
std::optional<FeatureMap> channels_last_map_of(const Operand& operand);

/// Whether each run of adjacent elements, which the last mode stands for, starts on a texel.
bool starts_on_texels(const Layout& starts);
/// Where each pixel's channels start.
Layout pixel_starts(const FeatureMap& map);

/// Down, then across. A window of one axis goes across.
std::pair<Axis, Axis> axes_of(const Window& window);

bool has_kernel(const Activation& activation);
/// Selects the activation for a launch, and gives its alpha and beta.
std::pair<float, float> define_activation(Launch& launch, const Activation& activation);
/// Of a Linear or a convolution. It also selects the activation.
std::optional<Epilogue> epilogue_of(const Step& step, Launch& launch);

/// With input 0, the output and any residual in that layout.
Step with_channels_last(Step step);

/// A Kernel::computes for operators of these kinds, on plain float32 operands.
template <OpKind... Kinds>
bool is_float_op(const Step& step) {
  return step.op.is(Kinds...) && is_plain_float(step);
}

/// A softmax over the rows of `arguments`. Attention uses it too.
Launch softmax_launch(const Family& family, const Normalization& arguments, bool logarithm);

}  // namespace edgewise::opencl
