#include "plan/memory.h"

#include <map>

#include "plan/arena.h"

namespace edgewise {
namespace {

using Lifetimes = std::map<int64_t, Lifetime>;

template <typename Visit>
void for_each_arena_operand(Step& step, const Visit& visit) {
  for (std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
    for (Operand& operand : *operands) {
      if (operand.space == Space::kArena) visit(operand);
    }
  }
}

Lifetimes find_lifetimes(std::vector<DraftStep>& drafts) {
  Lifetimes lifetimes;
  for (int64_t time = 0; time < std::ssize(drafts); ++time) {
    for_each_arena_operand(drafts[time].step, [&](const Operand& operand) {
      Lifetime& life = lifetimes.try_emplace(operand.location, Lifetime{0, time}).first->second;
      life.bytes = std::max(life.bytes, operand.end_bytes());
      life.last = time;
    });
  }
  return lifetimes;
}

/// Whether the step may write its output over buffer `location`, as far as its own reads go.
bool may_overwrite(const DraftStep& draft, int64_t location) {
  const Operand& output = draft.step.output();
  for (size_t i = 0; i < draft.step.inputs.size(); ++i) {
    const Operand& input = draft.step.inputs[i];
    if (input.space != Space::kArena || input.location != location) continue;
    if (std::ranges::count(draft.overwritable, i) == 0 || input.layout != output.layout ||
        input.type != output.type) {
      return false;
    }
  }
  return true;
}

/// Merges each buffer that a step starts with one of the same size that the step ends.
void work_in_place(std::vector<DraftStep>& drafts, Lifetimes& lifetimes) {
  std::map<int64_t, int64_t> merged_into;
  for (int64_t time = 0; time < std::ssize(drafts); ++time) {
    DraftStep& draft = drafts[time];
    for_each_arena_operand(draft.step, [&](Operand& operand) {
      if (const auto it = merged_into.find(operand.location); it != merged_into.end()) {
        operand.location = it->second;
      }
    });
    Operand& output = draft.step.outputs[0];
    if (output.space != Space::kArena || lifetimes[output.location].first != time) continue;
    for (const size_t i : draft.overwritable) {
      const Operand& input = draft.step.inputs[i];
      if (input.space != Space::kArena || !may_overwrite(draft, input.location)) continue;
      Lifetime& old = lifetimes[input.location];
      const Lifetime& fresh = lifetimes[output.location];
      if (old.last != time || old.bytes != fresh.bytes) continue;
      old.last = fresh.last;
      lifetimes.erase(output.location);
      output.location = merged_into[output.location] = input.location;
      break;
    }
  }
}

}  // namespace

void assign_memory(std::vector<DraftStep> drafts, Program& program) {
  Lifetimes lifetimes = find_lifetimes(drafts);
  work_in_place(drafts, lifetimes);

  std::vector<Lifetime> buffers;
  std::map<int64_t, size_t> index;
  for (const auto& [location, lifetime] : lifetimes) {
    index[location] = buffers.size();
    buffers.push_back(lifetime);
  }
  const Arena arena = pack_arena(buffers);
  program.arena_bytes = arena.bytes;
  program.peak_live_bytes = arena.peak_live_bytes;
  for (DraftStep& draft : drafts) {
    for_each_arena_operand(draft.step, [&](Operand& operand) {
      operand.location = arena.offsets[index[operand.location]];
    });
    program.steps.push_back(std::move(draft.step));
  }
}

}  // namespace edgewise
