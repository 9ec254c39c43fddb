// The steps of custom operators, in the layouts that those accept.
#pragma once

#include "ops/custom.h"
#include "program/step.h"

namespace edgewise::custom {

/// `step`, whose operands are row-major, in each dense layout that its operator accepts.
std::vector<Step> in_accepted_layouts(const Step& step);
/// Which of the layouts that its operator accepts `step` has.
std::optional<ew_layout> layout_of(const Step& step);

/// A step with all its operands in place. Requires layout_of(step).
struct StepInvocation : Invocation {
  explicit StepInvocation(const Step& step);
};

}  // namespace edgewise::custom
