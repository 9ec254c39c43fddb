#pragma once

#include <filesystem>

#include "program/profile.h"

namespace edgewise {

/// The name of the profile within a folder of results.
inline constexpr std::string_view kProfileFileName = "profile.json";

std::string to_json(const PlanSummary& plan);
std::string to_json(const Profile& profile);

/// These throw if anything is missing, of the wrong type or inconsistent. A profile that is
/// returned has at least one plan, and each plan at least one run.
PlanSummary parse_plan(std::string_view json);
Profile parse_profile(std::string_view json);
/// `path`, or the profile in it if it is a folder of results.
std::filesystem::path profile_file(const std::filesystem::path& path);
/// Reads a profile, or the one in a folder of results. Errors name the file.
Profile read_profile(const std::filesystem::path& path);

}  // namespace edgewise
