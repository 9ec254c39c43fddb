#pragma once

#include "program/profile.h"

namespace edgewise {

/// The inputs and outputs, a row for each step, and the totals.
std::string plan_table(const PlanSummary& plan);

/// As plan_table(), but each step comes with the choices that the planner passed over.
std::string plan_explanation(const PlanSummary& plan);

}  // namespace edgewise
