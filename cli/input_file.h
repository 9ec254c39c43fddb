#pragma once

#include <filesystem>

#include "base/tensor.h"
#include "console.h"
#include "edgewise/compile.h"

namespace edgewise::cli {

/// How files become tensors.
struct FileSettings {
  ImageSettings image;
  /// Whether a photo without image settings is an error, and not just worth a notice.
  bool needs_image_settings = false;
  NoticeHandler on_notice = notice;
};

/// Raw data can start with any bytes, so only its name can tell it.
bool is_raw_file(const std::filesystem::path& path);

/// Reads an .npy, .raw, JPEG or PNG file as a dense tensor that fits `input`. Errors name the file.
/// A raw file's elements stay in its own order, which is for RawOrder to settle.
Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                  const FileSettings& settings);

}  // namespace edgewise::cli
