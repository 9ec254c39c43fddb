#pragma once

#include <cstdlib>
#include <filesystem>

namespace edgewise {

/// Our folder within the user's cache folder. Empty if the user has none.
inline std::filesystem::path cache_folder() {
  for (const auto& [variable, folder] :
       {std::pair("XDG_CACHE_HOME", "edgewise"), {"HOME", ".cache/edgewise"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::filesystem::path(value) / folder;
  }
  return {};
}

}  // namespace edgewise
