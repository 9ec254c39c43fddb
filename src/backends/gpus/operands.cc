#include "backends/gpus/operands.h"

#include <climits>

#include "ops/convolution.h"
#include "ops/movement.h"

namespace edgewise::gpus {

bool is_plain_float(const Step& step, size_t packed) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Operand& each = step.operand(i);
    if (each.type.dtype != DType::kFloat32 || (each.packed_shape && i != packed)) return false;
  }
  return true;
}

std::optional<Index> index_of(const Layout& layout) {
  const Modes& modes = layout.modes();
  if (modes.size() > kIndexModes) return std::nullopt;
  Index index{narrow(layout.offset())};
  if (modes.size() > 1) std::ranges::fill(index.extents, INT_MAX);
  for (size_t i = 0; i < modes.size(); ++i) {
    const Mode& mode = modes[modes.size() - 1 - i];
    index.strides[i] = narrow(mode.stride);
    if (i + 1 < modes.size()) index.extents[i] = narrow(mode.extent);
  }
  return index;
}

std::optional<Index> rows_of(const Layout& layout, int64_t length) {
  const std::optional<Layout::Rows> rows = layout.rows(length);
  return rows && rows->within.is_identity() ? index_of(rows->starts) : std::nullopt;
}

std::optional<Matrices> matrices_of(const Layout& layout, int64_t rows, int64_t columns) {
  const std::optional<Layout::Rows> inner = layout.rows(columns);
  const std::optional<Layout::Rows> outer = inner ? inner->starts.rows(rows) : std::nullopt;
  if (!outer) return std::nullopt;
  const std::optional<Index> items = index_of(outer->starts), starts = index_of(outer->within);
  const Modes& along = inner->within.modes();
  if (!items || !starts || along.size() > 1) return std::nullopt;
  return Matrices{*items, *starts, along.empty() ? 1 : narrow(along[0].stride)};
}

std::optional<Layout> transposed(const Operand& matrices) {
  return matrices.layout.through(Layout::transpose(matrices.shape(), {0, 2, 1}));
}

std::optional<FeatureMap> feature_map_of(const Operand& operand) {
  Shape shape = operand.shape();
  if (shape.size() == 3) shape.insert(2, 1);
  std::optional<Dims> strides = operand.layout.strides(shape);
  if (shape.size() != 4 || !strides) return std::nullopt;
  return FeatureMap{.offset = narrow(operand.layout.offset()),
                    .item_stride = narrow((*strides)[0]),
                    .channel_stride = narrow((*strides)[1]),
                    .row_stride = narrow((*strides)[2]),
                    .column_stride = narrow((*strides)[3]),
                    .items = narrow(shape[0]),
                    .channels = narrow(shape[1]),
                    .height = narrow(shape[2]),
                    .width = narrow(shape[3])};
}

std::optional<FeatureMap> channels_last_map_of(const Operand& operand) {
  const std::optional<FeatureMap> map = feature_map_of(operand);
  return map && map->channel_stride == 1 ? map : std::nullopt;
}

Layout pixel_starts(const FeatureMap& map) {
  return {
      {{map.items, map.item_stride}, {map.height, map.row_stride}, {map.width, map.column_stride}},
      map.offset};
}

std::pair<Axis, Axis> axes_of(const Window& window) {
  const auto axis = [](const Slide& s) {
    return Axis{narrow(s.size), narrow(s.stride), narrow(s.dilation), narrow(s.pad_before),
                narrow(s.pad_after)};
  };
  return {axis(window.size() == 2 ? window[0] : Slide{}), axis(window.back())};
}

std::optional<Epilogue> epilogue_of(const Step& step) {
  const Layout& bias = step.inputs[weighted::kBias].layout;
  if (!bias.is_contiguous()) return std::nullopt;
  const Activation activation = or_identity(step.op.activation());
  return Epilogue{narrow(bias.offset()), step.inputs.size() > weighted::kResidual,
                  static_cast<float>(activation.alpha), static_cast<float>(activation.beta)};
}

Step with_channels_last(Step step) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (i != 0 && i != weighted::kResidual && i != step.inputs.size()) continue;
    step.operand(i).layout = Layout::channels_last(step.operand(i).shape());
  }
  return step;
}

std::vector<Step> propose_pad(const Request& request) {
  if (request.step.output().type.rank() < 3) return {request.step};
  return {request.step, with_channels_last(request.step)};
}

Layout padding_value(const Step& pad) {
  return {{{pad.output().type.count(), 0}}, pad.inputs[1].layout.offset()};
}

std::optional<Layout> place_in_padding(const Step& pad) {
  const Operand& y = pad.output();
  const std::optional<Dims> strides = y.layout.strides(y.shape());
  if (!strides) return std::nullopt;
  int64_t offset = y.layout.offset();
  for (size_t axis = 0; axis < strides->size(); ++axis) {
    offset += pad.op.get<ops::Pad>().pads[axis] * (*strides)[axis];
  }
  return Layout::strided(pad.inputs[0].shape(), *strides, offset);
}

}  // namespace edgewise::gpus
