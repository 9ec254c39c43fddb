#include "backends/cuda/commands.h"

#include "backends/cuda/driver/api.h"
#include "backends/gpus/program.h"

namespace edgewise::cuda {
namespace {

Launches checked_launches(const Step& step) {
  require_countable(step, kCuda);
  if (is_transfer(step)) return {};
  Launches launches = is_in_reach(step) ? launches_in(kernels(), step) : Launches{};
  require_kernel(
      !launches.empty() && (launches[0].function() == "elementwise" || !mixes_precisions(step)),
      step);
  return launches;
}

bool share_a_buffer(const Operand& a, const Operand& b) {
  return a.space == b.space && a.location == b.location;
}

/// Whether none of the `later` steps reads what `value` now holds.
bool is_dead(const Operand& value, std::span<const Step> later, const Storage& storage) {
  int64_t overwritten = 0;
  for (const Step& step : later) {
    for (size_t i = 0; i < step.operand_count() && step.runtime == kCuda; ++i) {
      if (!share_a_buffer(step.operand(i), value)) continue;
      const int64_t end = storage.bytes_of(step, i);
      if (i < step.inputs.size() && end > overwritten) return false;
      if (step.operand(i).layout.is_permutation()) overwritten = std::max(overwritten, end);
    }
  }
  return true;
}

/// Whether the last bit of a chain's value could change the result of `step` by much. Such a step
/// starts a chain of its own, so that the first-use check can give both sides the same input.
bool magnifies(const Step& step, size_t carried) {
  return step.op.has(kSteep) || step.op.is(Op::kPow, Op::kTan, Op::kThresholdedRelu) ||
         (step.op == Op::kDiv && carried == 1);
}

/// Whether the threads of `chain` would overwrite inputs that others have yet to read.
bool races(std::span<const Step> chain, const Launch& launch, const Storage& storage) {
  const Step& last = chain.back();
  return std::ranges::any_of(launch.bindings, [&](const Binding& binding) {
    if (binding.kind != Binding::Kind::kOperand) return false;
    const Step& step = chain[binding.link];
    const Operand& operand = step.operand(binding.number);
    return share_a_buffer(operand, last.output()) &&
           (operand.layout != last.output().layout ||
            storage.is_float16(step, binding.number) !=
                storage.is_float16(last, last.inputs.size()));
  });
}

/// Adds the step after `command` to it, if they can be one launch.
bool extend(Command& command, std::span<const Step> steps, const Storage& storage) {
  const std::span chain = steps.subspan(command.first, command.steps.size() + 1);
  const Step &before = command.steps.back(), &step = chain.back();
  if (chain.size() > kMostLinks || before.kernel != "elementwise" || step.kernel != "elementwise")
    return false;
  const std::optional<size_t> carried = carried_input(before, step);
  if (!carried || magnifies(step, *carried) ||
      !is_dead(before.output(), steps.subspan(command.first + chain.size()), storage)) {
    return false;
  }
  Launches launches = launch_chain(chain);
  if (launches.empty() || races(chain, launches[0], storage)) return false;
  command = {command.first, chain, std::move(launches)};
  return true;
}

}  // namespace

std::vector<Command> commands_of(const Program& program, const Storage& storage) {
  const std::span steps(program.steps);
  std::vector<Command> commands;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].runtime != kCuda) continue;
    Launches launches = checked_launches(steps[i]);
    if (i > 0 && steps[i - 1].runtime == kCuda && extend(commands.back(), steps, storage)) continue;
    commands.push_back({i, steps.subspan(i, 1), std::move(launches)});
  }
  return commands;
}

std::string source_of(std::span<const Step> steps, const Launch& launch, const Storage& storage) {
  std::vector<bool> is_float16;
  is_float16.reserve(launch.bindings.size());
  for (const Binding& binding : launch.bindings) {
    is_float16.push_back(binding.kind == Binding::Kind::kOperand &&
                         storage.is_float16(steps[binding.link], binding.number));
  }
  return source_of(launch, is_float16);
}

}  // namespace edgewise::cuda
