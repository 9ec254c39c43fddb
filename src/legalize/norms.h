#pragma once

#include "passes/rules.h"

namespace edgewise::rules {

/// A square overflows float16 from 256 on, and vanishes below 0.0002. So each row is divided by its
/// largest magnitude s first: sqrt(sum(x^2) + e) = s * sqrt(sum((x / s)^2) + (sqrt(e) / s)^2).
/// That keeps the norm in float16, unless its epsilon needs float32 anyway.
Result scale_squares(Rewriter& r, const Node& node);

}  // namespace edgewise::rules
