// What the name of an output promises about its contents.
#pragma once

#include "edgewise/file_guard.h"

namespace edgewise {

/// Whether `path` has the extension of `format`, in any letter case.
bool is_named_as(const std::filesystem::path& path, FileFormat format);

}  // namespace edgewise
