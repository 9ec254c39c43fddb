#pragma once

#include <filesystem>

#include "edgewise/profile.h"

namespace edgewise {

std::string to_json(const PlanSummary& plan);
std::string to_json(const Profile& profile);

}  // namespace edgewise
