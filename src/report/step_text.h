// How tables name the parts of a plan.
#pragma once

#include "program/program.h"

namespace edgewise {

/// The first source node, and how many more were merged with it.
std::string sources_of(const StepSummary& step);

/// The kernel. Its runtime and precision are mentioned only where they are not the usual ones.
std::string kernel_of(const StepSummary& step);

/// The shape of the output, after the number of tiles if there are several.
std::string output_of(const StepSummary& step);

/// "'x' float32[1,3]".
std::string to_text(const TensorInfo& tensor);

/// In millions, with two decimals.
std::string millions(int64_t count);

}  // namespace edgewise
