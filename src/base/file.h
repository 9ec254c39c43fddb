#pragma once

#include "edgewise/file.h"

namespace edgewise {

/// As read_file(), but maps all except a small file. See base/mapping.h for a file that is then
/// overwritten.
Bytes map_file(const std::filesystem::path& path);

/// As inherit_permissions() by path, for a new file that may have no name yet.
void inherit_permissions(int descriptor, const std::filesystem::path& replaced);

}  // namespace edgewise
