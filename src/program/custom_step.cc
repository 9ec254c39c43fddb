#include "program/custom_step.h"

namespace edgewise::custom {
namespace {

static_assert(EW_MAX_OPERANDS == kMaxOperands);

/// Empty unless operand `i` is as `layout` asks.
std::optional<Dims> strides_of(const Step& step, size_t i, ew_layout layout) {
  const Operand& operand = step.operand(i);
  if (operand.packed_shape) return std::nullopt;
  layout = asked_of(layout, i, step.inputs.size(), operand.type);
  if (layout == EW_STRIDED) return operand.layout.strides(operand.shape());
  const Dims strides = dense_strides(operand.shape(), layout);
  const bool fits =
      operand.type.count() == 0 ||
      operand.layout == Layout::strided(operand.shape(), strides, operand.layout.offset());
  return fits ? std::optional(strides) : std::nullopt;
}

}  // namespace

std::vector<Step> in_accepted_layouts(const Step& step) {
  const ew_layout accepted = step.op.get<ops::Custom>().definition().layouts;
  std::vector<Step> steps;
  if ((accepted & (EW_ROW_MAJOR | EW_STRIDED)) != 0) steps.push_back(step);
  if ((accepted & (EW_CHANNELS_LAST | EW_STRIDED)) == 0) return steps;
  Step other = step;
  bool is_new = steps.empty();
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (asked_of(EW_CHANNELS_LAST, i, step.inputs.size(), step.operand(i).type) != EW_CHANNELS_LAST)
      continue;
    other.operand(i).layout = Layout::channels_last(step.operand(i).shape());
    is_new = is_new || !other.operand(i).layout.is_identity();
  }
  if (is_new) steps.push_back(std::move(other));
  return steps;
}

std::optional<ew_layout> layout_of(const Step& step) {
  const ew_layout accepted = step.op.get<ops::Custom>().definition().layouts;
  for (const ew_layout layout : {EW_ROW_MAJOR, EW_CHANNELS_LAST, EW_STRIDED}) {
    bool fits = (accepted & layout) != 0;
    for (size_t i = 0; fits && i < step.operand_count(); ++i) {
      fits = strides_of(step, i, layout).has_value();
    }
    if (fits) return layout;
  }
  return std::nullopt;
}

StepInvocation::StepInvocation(const Step& step)
    : Invocation(step.op.get<ops::Custom>(), step.input_types(), layout_of(step).value()) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = step.operand(i);
    place(i, operand.type, *strides_of(step, i, node().layout), operand.layout.offset());
  }
}

}  // namespace edgewise::custom
