// Turns operands and attributes into descriptors. Each function is empty where the kernels cannot
// read a layout.
#pragma once

#include "backends/gpus/descriptors.h"
#include "ops/activation.h"
#include "program/backend.h"

namespace edgewise::gpus {

/// Tensors that are too large for this are refused on loading.
inline int narrow(int64_t value) { return static_cast<int>(value); }

/// Whether all operands are float32, and none is packed but perhaps input `packed`.
bool is_plain_float(const Step& step, size_t packed = SIZE_MAX);

std::optional<Index> index_of(const Layout& layout);
/// Where each row of `length` adjacent elements starts.
std::optional<Index> rows_of(const Layout& layout, int64_t length);
std::optional<Matrices> matrices_of(const Layout& layout, int64_t rows, int64_t columns);
/// The layout of a batch of matrices with its last two axes swapped.
std::optional<Layout> transposed(const Operand& matrices);
/// Whether it has one or two spatial axes, as a FeatureMap needs.
inline bool is_image(const Operand& x) { return x.type.rank() == 3 || x.type.rank() == 4; }
std::optional<FeatureMap> feature_map_of(const Operand& operand);
/// And with adjacent channels.
std::optional<FeatureMap> channels_last_map_of(const Operand& operand);
/// Where each pixel's channels start.
Layout pixel_starts(const FeatureMap& map);

/// Down, then across. A window of one axis goes across.
std::pair<Axis, Axis> axes_of(const Window& window);

/// Having no activation shares its kernel with ReLU.
inline Activation or_identity(const Activation& activation) {
  return activation ? activation : Activation{Op::kClip, -HUGE_VAL, HUGE_VAL};
}
/// Of a Linear or a convolution.
std::optional<Epilogue> epilogue_of(const Step& step);

/// With input 0, the output and any residual in that layout.
Step with_channels_last(Step step);

/// A Kernel::computes for operators of these kinds, on plain float32 operands.
template <OpKind... Kinds>
bool is_float_op(const Step& step) {
  return step.op.is(Kinds...) && is_plain_float(step);
}

/// The same for one that moves elements of any type.
template <OpKind Kind>
bool moves(const Step& step) {
  return step.op == Kind && std::ranges::none_of(step.inputs, [](const Operand& input) {
           return input.packed_shape.has_value();
         });
}

// Pad is a fill and a copy.

std::vector<Step> propose_pad(const Request& request);
/// Reads the value for each element of the output.
Layout padding_value(const Step& pad);
/// Where the input goes in the output's buffer.
std::optional<Layout> place_in_padding(const Step& pad);

// What works on each channel of an image by itself.

bool is_depthwise(const Step& step);
/// Whether the window of a depthwise convolution is a common one, which is worth its own kernel.
bool is_unrolled(const Step& step);
bool is_pool(const Step& step);
bool is_spatial_resize(const Step& step);
std::vector<Step> propose_depthwise(const Request& request);
/// Only input 0 and the output.
std::optional<SlidingWindow> read_maps(const Step& step);
std::optional<SlidingWindow> read_depthwise(const Step& step);
std::optional<SlidingWindow> read_pool(const Step& step);
/// The samples of each output row, then of each column.
std::vector<Samples> resize_table(const Step& step);

// What works along each row of a matrix.

std::optional<Normalization> read_rows(const Step& step);
/// Also with a scale and a bias.
std::optional<Normalization> read_norm(const Step& step, double epsilon);
/// Adds what an attention says of its softmax, whose `columns` must be set.
bool read_mask(const Step& step, Normalization& softmax);

struct Folding {
  Fold fold;
  /// Whether the elements of one result lie apart, so that vectors go across results.
  bool across;
};
std::vector<Step> propose_reduction(const Request& request);
std::optional<Folding> read_reduction(const Step& step);

}  // namespace edgewise::gpus
