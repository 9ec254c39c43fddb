#pragma once

#include <filesystem>

#include "base/tensor.h"
#include "edgewise/image_settings.h"

namespace edgewise::cli {

/// Reads an .npy, .raw, JPEG or PNG file as a dense tensor that fits `input`. Errors name the file.
Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                  const ImageSettings& settings);

}  // namespace edgewise::cli
