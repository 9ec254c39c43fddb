#pragma once

#include "compiler/output_name.h"
#include "edgewise/file_guard.h"

namespace edgewise {

class ModelFile;

/// The files of an open model's external data.
std::vector<std::filesystem::path> weight_files(const ModelFile& model);

}  // namespace edgewise
