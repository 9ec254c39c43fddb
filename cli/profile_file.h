#pragma once

#include <filesystem>
#include <string>

#include "edgewise/session.h"

namespace edgewise::cli {

/// Throws if writing `output` would replace `input`, or the profile in that folder.
void refuse_to_replace(const std::filesystem::path& input, const std::filesystem::path& output);

/// Writes the session's profile, and returns a summary of it for the terminal.
std::string save_profile(const Session& session, const std::filesystem::path& file);

}  // namespace edgewise::cli
