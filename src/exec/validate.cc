#include "exec/executor.h"

namespace edgewise {
namespace {

int64_t buffer_bytes(const Program& program, const Operand& operand) {
  const auto pick = [&](const auto& list) -> const auto& {
    require(operand.location < std::ssize(list), "an operand names a buffer that does not exist");
    return list[operand.location];
  };
  switch (operand.space) {
    case Space::kArena:
    case Space::kTile:
      require(operand.location % size_of(operand.type.dtype) == 0, "an operand is misaligned");
      return (operand.space == Space::kTile ? program.tile_bytes : program.arena_bytes) -
             operand.location;
    case Space::kWeights:
      return static_cast<int64_t>(pick(program.weights).size);
    case Space::kInput:
      return type_of(pick(program.inputs)).bytes();
    case Space::kOutput:
      return type_of(pick(program.outputs)).bytes();
    case Space::kDevice:
      return pick(program.device_buffers);
  }
  fail("an operand is in an unknown space");
}

void validate_operand(const Program& program, const Operand& operand, int64_t tiles) {
  require(operand.tile_stride >= 0 && operand.tile_stride <= kMaxElements / tiles &&
              (operand.space != Space::kTile || tiles > 1),
          "an operand does not fit its tiles");
  const int64_t count = element_count(operand.stored_shape());
  require(operand.location >= 0 && operand.layout.count() == count &&
              (count == 0 || operand.layout.first_position() >= 0) &&
              operand.end_bytes(tiles) <= buffer_bytes(program, operand),
          "an operand reaches outside its buffer");
}

}  // namespace

void validate_step(const Program& program, const Step& step) {
  const bool on_cpu = step.runtime == kCpu;
  validate_types(step);
  require(step.tiles >= 1 && step.tiles <= (on_cpu ? kMaxElements : 1),
          "its number of tiles is out of range");
  require(!step.joins_previous ||
              (&step != program.steps.data() && step.tiles > 1 && (&step - 1)->tiles == step.tiles),
          "it has no tiles in common with the step before");
  for (size_t i = 0; i < step.operand_count(); ++i) {
    validate_operand(program, step.operand(i), step.tiles);
    require(!on_cpu || step.operand(i).space != Space::kDevice, "an operand is on the device");
  }
  for (const Operand& output : step.outputs) {
    require(output.space != Space::kWeights && output.space != Space::kInput,
            "it writes to read-only memory");
    require(!output.packed_shape && (output.type.count() == 0 || !output.layout.repeats()),
            "its output has no valid layout");
  }
  require(std::ranges::any_of(step.outputs, [](const Operand& y) { return y.type.count() > 0; }),
          "it computes nothing");
}

void validate_types(const Step& step) {
  require(step.runtime != kCpu || step.operand_count() <= kMaxOperands, "it has too many operands");
  if (step.runtime != kCpu && step.op == Op::kDelegate) return;
  const TensorTypes types = step.op.infer(step.input_types());
  require(std::ranges::equal(types, step.outputs, {}, {}, &Operand::type),
          "its outputs do not have the types that its shape rule gives");
}

void validate(const Program& program) {
  require(program.symbols == nullptr, "its sizes are still open");
  for (const int64_t bytes : {program.arena_bytes, program.tile_bytes}) {
    require(bytes >= 0 && bytes <= 8 * kMaxElements && bytes % kAlignment == 0,
            "the size of its memory is out of range");
  }
  for (const int64_t bytes : program.device_buffers) {
    require(bytes >= 0 && bytes <= 8 * kMaxElements, "the size of its memory is out of range");
  }
  for (const Step& step : program.steps) {
    in_context(step.kernel, [&] { validate_step(program, step); });
  }
}

}  // namespace edgewise
