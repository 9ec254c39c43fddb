#include "exec/validate.h"

#include "ops/interpret.h"

namespace edgewise {
namespace {

int64_t buffer_bytes(const Program& program, const Operand& operand) {
  const auto pick = [&](const auto& list) -> const auto& {
    require(operand.location < std::ssize(list), "an operand names a buffer that does not exist");
    return list[operand.location];
  };
  switch (operand.space) {
    case Space::kArena:
      require(operand.location % size_of(operand.type.dtype) == 0, "an operand is misaligned");
      return program.arena_bytes - operand.location;
    case Space::kWeights:
      return static_cast<int64_t>(pick(program.weights).size);
    case Space::kInput:
      return type_of(pick(program.inputs)).bytes();
    case Space::kOutput:
      return type_of(pick(program.outputs)).bytes();
  }
  fail("an operand is in an unknown space");
}

void validate_operand(const Program& program, const Operand& operand) {
  const int64_t count = element_count(operand.stored_shape());
  require(operand.location >= 0 && operand.layout.count() == count &&
              (count == 0 || operand.layout.first_position() >= 0) &&
              operand.end_bytes() <= buffer_bytes(program, operand),
          "an operand reaches outside its buffer");
}

void validate_step(const Program& program, const Step& step) {
  for (const Operand& input : step.inputs) validate_operand(program, input);
  const std::vector<TensorType> types =
      infer(find_op(step.op), step.attributes, step.input_types());
  require(std::ranges::equal(types, step.outputs, {}, {}, &Operand::type),
          "its outputs do not have the types that its shape rule gives");
  for (const Operand& output : step.outputs) {
    validate_operand(program, output);
    require(output.space == Space::kArena || output.space == Space::kOutput,
            "it writes to read-only memory");
    require(!output.packed_shape && !output.layout.repeats() && output.type.count() > 0,
            "its output has no valid layout");
  }
}

}  // namespace

void validate(const Program& program) {
  require(program.arena_bytes >= 0 && program.arena_bytes <= 8 * kMaxElements,
          "the arena's size is out of range");
  for (const Step& step : program.steps) {
    in_context(step.kernel, [&] { validate_step(program, step); });
  }
}

}  // namespace edgewise
