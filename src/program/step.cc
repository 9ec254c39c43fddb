#include "program/step.h"

namespace edgewise {

int64_t Operand::end_bytes() const {
  return layout.count() == 0 ? 0
                             : layout.end_position() * static_cast<int64_t>(size_of(type.dtype));
}

std::vector<TensorType> Step::input_types() const {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Operand& input : inputs) types.push_back(input.type);
  return types;
}

int64_t Step::bytes_moved() const {
  int64_t bytes = 0;
  for (const std::vector<Operand>* operands : {&inputs, &outputs}) {
    for (const Operand& operand : *operands) {
      bytes += Operand{operand.type, operand.layout.compacted()}.end_bytes();
    }
  }
  return bytes;
}

}  // namespace edgewise
