#pragma once

#include "compiler/file_guard.h"
#include "edgewise/quantize.h"

namespace edgewise {

class ModelFile;

/// Where the scales are written. Empty for nowhere.
std::filesystem::path encodings_file(const std::filesystem::path& output,
                                     const QuantizeOptions& options);

/// Throws unless quantizing may write its files. `page` and `list` are the caller's own, and may be
/// empty. A caller that reads samples from files tells the result of them.
FileGuard check_quantize_files(const std::filesystem::path& model,
                               const std::filesystem::path& output, const QuantizeOptions& options,
                               const std::filesystem::path& page = {},
                               const std::filesystem::path& list = {});
/// The same for a model that is open already, as `file`.
void check_quantize_files(const ModelFile& file, const std::filesystem::path& model,
                          const std::filesystem::path& output, const QuantizeOptions& options);

}  // namespace edgewise
