#pragma once

#include "edgewise/profile.h"

namespace edgewise {

/// What parse_plan() and parse_profile() read.
std::string to_json(const PlanSummary& plan);
std::string to_json(const Profile& profile);

}  // namespace edgewise
