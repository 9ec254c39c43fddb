#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {
namespace {

std::optional<Rows> rows_of(const Layout& layout, int64_t length) {
  const std::optional<Layout::Rows> rows = layout.rows(length);
  if (!rows || !rows->within.is_identity()) return std::nullopt;
  return Rows{rows->starts};
}

}  // namespace

std::optional<Rows> Rows::of(const Operand& operand) {
  if (operand.packed_shape) return std::nullopt;
  return rows_of(operand.layout, operand.shape().back());
}

std::optional<Rows> Rows::of_pixels(const Operand& operand) {
  if (operand.packed_shape) return std::nullopt;
  const Shape& shape = operand.shape();
  const std::optional<Layout> pixels =
      operand.layout.through(Layout::transpose(shape, channels_last_order(shape.size())));
  return pixels ? rows_of(*pixels, shape[1]) : std::nullopt;
}

Rows Rows::of_loops(const LoopNest& outer, size_t i) {
  Modes modes;
  for (const Loop& loop : outer.loops) modes.push_back({loop.extent, loop.strides[i]});
  return {Layout(modes, outer.offsets[i])};
}

std::optional<Matrices> Matrices::of(const Operand& operand) {
  if (operand.packed_shape) return std::nullopt;
  const Shape matrix(operand.shape().from(1));
  const std::optional<Layout::Rows> items = operand.layout.rows(element_count(matrix));
  const std::optional<Dims> strides = items ? items->within.strides(matrix) : std::nullopt;
  if (!strides) return std::nullopt;
  return Matrices{items->starts, (*strides)[0], (*strides)[1]};
}

std::optional<Image> Image::of(const Operand& operand) {
  if (operand.packed_shape) return std::nullopt;
  Shape shape = operand.shape();
  if (shape.size() == 3) shape.push_back(1);
  const std::optional<Dims> strides = operand.layout.strides(shape);
  if (!strides) return std::nullopt;
  const Dims& s = *strides;
  return Image{shape[0], shape[1], shape[2], shape[3], operand.layout.offset(),
               s[0],     s[1],     s[2],     s[3]};
}

std::optional<Image> Image::channels_last(const Operand& operand) {
  const std::optional<Image> image = of(operand);
  return image && image->channel_stride == 1 ? image : std::nullopt;
}

Step with_channels_last(Step step) {
  Operand& output = step.outputs[0];
  output.layout = Layout::channels_last(output.shape());
  for (Operand& input : step.inputs) {
    if (input.type.rank() == output.type.rank())
      input.layout = Layout::channels_last(input.shape());
  }
  return step;
}

}  // namespace edgewise::cpu
