#pragma once

#include "base/file.h"

namespace edgewise {

/// As map_file(), for what the user gave as a model. If that is a file or a folder of another known
/// kind, the error says what it is and what to do. The execute-only library knows only one such
/// kind, the Git LFS pointer.
Bytes map_model(const std::filesystem::path& path);

}  // namespace edgewise
