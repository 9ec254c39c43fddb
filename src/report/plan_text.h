// How reports name the parts of a plan.
#pragma once

#include "report/table.h"

namespace edgewise {

/// The first source node, and how many more were merged with it. Without any, `otherwise`.
std::string sources_of(const StepSummary& step, std::string_view otherwise = "");

/// The kernel. Its runtime and precision are mentioned only where they are not the usual ones.
std::string kernel_of(const StepSummary& step);

/// The step's number, kernel, output and work.
TableRow work_cells(const PlanSummary& plan, size_t index);

/// "'x' float32[1,3]".
std::string to_text(const TensorInfo& tensor);

}  // namespace edgewise
