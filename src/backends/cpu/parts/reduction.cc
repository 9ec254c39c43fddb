#include "backends/cpu/parts/reduction.h"

namespace edgewise::cpu {

std::vector<Candidate> Reduction::propose(const Request& request) {
  std::vector<Candidate> candidates;
  for (const Layout& offer : request.offers[0]) {
    const std::optional<Layout::Rows> rows = offer.rows(request.step.inputs[0].shape()[1]);
    if (!rows) continue;
    Step& step = candidates.emplace_back(Candidate{request.step}).step;
    step.inputs[0].layout = offer;
    step.outputs[0].layout = rows->starts.compacted();
  }
  return candidates;
}

std::optional<Reduction> Reduction::of(const Step& step) {
  const Operand& input = step.inputs[0];
  const std::optional<Layout::Rows> rows = input.layout.rows(input.shape()[1]);
  if (input.packed_shape || !rows || rows->within.modes().size() > 1) return std::nullopt;
  const Mode elements = rows->within.modes().empty() ? Mode{1, 1} : rows->within.modes()[0];
  std::optional<LoopNest> outer = LoopNest::over(std::array{step.output().layout, rows->starts});
  if (!outer) return std::nullopt;
  const bool adjacent = !outer->loops.empty() && outer->loops.back().strides[0] == 1;
  const Loop results = adjacent ? outer->take_innermost() : Loop{1, {1, 1}};
  if (elements.stride != 1 && results.strides[1] != 1) return std::nullopt;
  return Reduction{*outer, results, elements};
}

}  // namespace edgewise::cpu
