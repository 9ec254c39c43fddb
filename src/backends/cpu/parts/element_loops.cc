#include "backends/cpu/parts/element_loops.h"

#include "backends/cpu/parts/cost.h"

namespace edgewise::cpu {

std::optional<ElementLoops> ElementLoops::of(const Step& step) {
  InlineVector<Layout, kMaxLoopOperands> layouts = {step.output().layout};
  for (const Operand& input : step.inputs) {
    if (input.packed_shape) return std::nullopt;
    layouts.push_back(input.layout);
  }
  std::optional<LoopNest> nest = LoopNest::over(layouts);
  if (!nest) return std::nullopt;
  const Loop columns = nest->take_innermost();
  for (size_t i = 0; i < layouts.size() && columns.extent > 1; ++i) {
    const bool may_repeat = i > 0 && step.inputs.size() == 2;
    if (columns.strides[i] != 1 && (!may_repeat || columns.strides[i] != 0)) return std::nullopt;
  }
  return ElementLoops{*nest, columns};
}

double ElementLoops::cycles(const Isa& isa, const Step& step, double operations) const {
  return overlapped(row_cycles(isa, rows.count(), columns.extent + 2 * isa.lanes, operations),
                    traffic_cycles(isa, step));
}

ElementBlocks::ElementBlocks(const ElementLoops& loops, const Workload& workload)
    : strides_(loops.columns.strides),
      rows_{Rows::of_loops(loops.rows, 0), Rows::of_loops(loops.rows, 1),
            Rows::of_loops(loops.rows, 2)},
      grid_(Grid::by_rows(loops.rows.count(), loops.columns.extent, workload.tasks(), kGrain)) {}

}  // namespace edgewise::cpu
