#include "program/step.h"

#include "base/checksum.h"

namespace edgewise {

Size Operand::end_bytes(int64_t tiles) const {
  if (layout.count() == 0) return 0;
  return (layout.end_position() + (tiles - 1) * tile_stride) *
         static_cast<int64_t>(size_of(type.dtype));
}

int64_t Operand::stored_bytes() const {
  auto bytes = static_cast<int64_t>(size_of(type.dtype));
  for (const Mode& mode : layout.modes()) bytes *= mode.stride == 0 ? 1 : mode.extent.typical();
  return bytes;
}

std::string describe_layout(const Operand& operand) {
  const Layout layout = operand.layout.compacted();
  if (layout.is_identity()) return "row-major";
  if (operand.type.rank() > 2 && layout == Layout::channels_last(operand.stored_shape())) {
    return "channels-last";
  }
  return to_string(layout);
}

void StepHints::fields(Fields f) {
  f.optional("zeros", zeros), f.optional("half_hazard", half_hazard);
  f.optional("float32_operands", float32_operands), f.optional("work_group", work_group);
  f.optional("blocking", blocking), f.optional("other_split", other_split);
}

Attributes Step::attributes() const {
  Attributes all = op.attributes();
  StepHints(hints).fields(Fields::writing(all));
  return all;
}

uint64_t key_of(const Step& step, bool transforms) {
  const Step task{.op = step.op, .hints = {.half_hazard = step.hints.half_hazard}};
  std::string text = fmt::format("{}{}", step.op.name(), to_string(task.attributes()));
  for (const Operand& input : step.inputs) text += to_string(input.type);
  return checksum(text + step.kernel + (transforms ? " transformed" : ""));
}

Step with_sizes(Step step, const Fields::SizeChange& change) {
  if (step.op != Op::kNone) step.op = step.op.with_sizes(change);
  for (size_t i = 0; i < step.operand_count(); ++i) {
    Operand& operand = step.operand(i);
    operand.type.shape = with_sizes(operand.type.shape, change);
    operand.layout = with_sizes(operand.layout, change);
  }
  return step;
}

std::vector<TensorType> Step::input_types() const {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Operand& input : inputs) types.push_back(input.type);
  return types;
}

int64_t Step::bytes_moved() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < operand_count(); ++i) {
    const Operand& each = operand(i);
    const bool is_shared = each.tile_stride == 0 && each.space != Space::kTile;
    bytes += each.stored_bytes() * (is_shared ? 1 : tiles);
  }
  return bytes;
}

}  // namespace edgewise
