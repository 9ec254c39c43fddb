// What the name of an output promises about its contents.
#pragma once

#include "edgewise/file_guard.h"

namespace edgewise {

/// Whether `path` has the extension of `format`, in any letter case.
bool is_named_as(const std::filesystem::path& path, FileFormat format);

/// Throws if the extension of `path`, or of the file that it links to, is that of a well-known
/// format other than `format`. A name that says nothing will do for any.
void check_output_name(const std::filesystem::path& path, FileFormat format);

}  // namespace edgewise
