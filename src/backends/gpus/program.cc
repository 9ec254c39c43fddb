#include "backends/gpus/program.h"

#include "backends/gpus/kernel.h"

namespace edgewise::gpus {
namespace {

bool is_on_device(const Operand& operand) { return operand.space == Space::kDevice; }

}  // namespace

void require_countable(const Step& step, std::string_view runtime) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Layout& layout = step.operand(i).layout;
    if (std::max(layout.count(), layout.end_position()) <= kMostElements) continue;
    throw DeviceFailure(
        runtime,
        fmt::format("a tensor has more than {} elements, which is the limit", kMostElements));
  }
}

bool is_transfer(const Step& step) {
  if (!step.is_copy() || (step.kernel != "upload" && step.kernel != "download")) return false;
  const Operand &from = step.inputs[0], &to = step.output();
  return is_on_device(step.kernel == "upload" ? to : from) &&
         is_on_device(from) != is_on_device(to) && from.layout.is_identity() &&
         to.layout.is_identity() && !from.packed_shape;
}

bool is_in_reach(const Step& step) {
  const auto can_read = [](const Operand& x) {
    return is_on_device(x) || x.space == Space::kWeights;
  };
  return std::ranges::all_of(step.inputs, can_read) &&
         std::ranges::all_of(step.outputs, is_on_device) && step.op != Op::kDelegate;
}

bool mixes_precisions(const Step& step) {
  for (size_t i = 1; i < step.operand_count(); ++i) {
    if (step.keeps_float32(i) != step.keeps_float32(0)) return true;
  }
  return false;
}

}  // namespace edgewise::gpus
