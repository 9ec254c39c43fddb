#pragma once

#include "edgewise/quantize.h"

namespace edgewise {

class ModelFile;

/// Where the scales are written. Empty for nowhere.
std::filesystem::path encodings_file(const std::filesystem::path& output,
                                     const QuantizeOptions& options);

/// Throws if a file that quantizing writes is one that it reads, or is named twice, however the
/// paths are spelled. `page` and `list` are the caller's own, and may be empty.
void check_quantize_files(const std::filesystem::path& model, const std::filesystem::path& output,
                          const QuantizeOptions& options, const std::filesystem::path& page = {},
                          const std::filesystem::path& list = {});
/// The same for a model that is open already, as `file`.
void check_quantize_files(const ModelFile& file, const std::filesystem::path& model,
                          const std::filesystem::path& output, const QuantizeOptions& options,
                          const std::filesystem::path& page = {},
                          const std::filesystem::path& list = {});

}  // namespace edgewise
