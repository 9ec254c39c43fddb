#pragma once

#include <filesystem>

namespace edgewise {

// These give a new file or folder the owner, the group, the mode and the access list of the one
// that it is to replace, as far as the user and the file system may set them. Without such a one,
// they do nothing.
void inherit_permissions(int descriptor, const std::filesystem::path& replaced);
void inherit_permissions(const std::filesystem::path& path, const std::filesystem::path& replaced);

}  // namespace edgewise
