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
  /// Of the 4-d tensors in .raw files. Without it they are in the model's order, but a picture
  /// with its colours first needs an entry in `stored_layouts`, since SNPE's files have them last.
  std::optional<TensorLayout> raw_layout;
  /// How a container says that its inputs are stored.
  TensorLayouts stored_layouts;
  /// Whether a photo without image settings is an error, and not just worth a notice.
  bool needs_image_settings = false;
  NoticeHandler on_notice = notice;
};

/// Raw data can start with any bytes, so only its name can tell it.
bool is_raw_file(const std::filesystem::path& path);

/// Reads an .npy, .raw, JPEG or PNG file as a dense tensor that fits `input`. Errors name the file.
Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                  const FileSettings& settings);

}  // namespace edgewise::cli
