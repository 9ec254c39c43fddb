#pragma once

#include <filesystem>
#include <optional>

#include "base/tensor.h"
#include "console.h"
#include "edgewise/compile.h"

namespace edgewise::cli {

/// How files become tensors.
struct FileSettings {
  ImageSettings image;
  /// Of the pictures in .raw files. It defaults to the model's.
  std::optional<TensorLayout> raw_layout;
  /// Lists often come from SNPE, whose .raw pictures are NHWC, so leaving that open gets a notice.
  bool is_from_list = false;
  /// Whether a photo without image settings is an error, and not just worth a notice.
  bool needs_image_settings = false;
  NoticeHandler on_notice = notice;
};

/// Reads an .npy, .raw, JPEG or PNG file as a dense tensor that fits `input`. Errors name the file.
Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                  const FileSettings& settings);

}  // namespace edgewise::cli
