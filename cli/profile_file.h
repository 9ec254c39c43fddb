#pragma once

#include <filesystem>
#include <string>

#include "edgewise/session.h"

namespace edgewise::cli {

/// Writes the session's profile, and returns a summary of it for the terminal.
std::string save_profile(const Session& session, const std::filesystem::path& file);
/// That summary, of the profile `json` in `file`.
std::string profile_summary(std::string_view json, const std::filesystem::path& file);

}  // namespace edgewise::cli
