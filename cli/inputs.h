#pragma once

#include "console.h"
#include "edgewise/host.h"
#include "raw_order.h"

namespace edgewise::cli {

struct InputFlags {
  /// Each is NAME=FILE or FILE. Both may contain '=', so only the model's names can split them.
  std::vector<std::string> files;
  ImageSettings image;
  RawLayouts raw_layouts;
};

/// How files become tensors.
struct FileSettings {
  ImageSettings image;
  /// Whether an image without image settings is an error, and not just worth a notice.
  bool needs_image_settings = false;
  NoticeHandler on_notice = notice;
};

/// Raw data can start with any bytes, so only its name can tell it.
bool is_raw_file(const std::filesystem::path& path);

/// Reads an .npy, .raw, JPEG or PNG file as a tensor that fits `input`. Errors name the file.
/// A raw file's elements stay in its own order, which is for RawOrder to settle.
OwnedTensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                       const FileSettings& settings);

/// The tensors of one inference.
struct Inputs {
  void add(const std::string& name, OwnedTensor tensor);
  std::vector<TensorView> views() const;

  /// With the sizes that the tensors really have.
  std::vector<TensorInfo> infos;
  std::vector<OwnedTensor> tensors;
  /// An empty path for an input that has no file.
  std::vector<std::filesystem::path> files;
};

/// What to do about an input for which no file was given.
enum class IfMissing : uint8_t { kFail, kRandom };

/// One tensor for each input of `session`, which opened the file `model`. Random ones have the
/// shapes of `sizes`, if that is given.
Inputs read_inputs(const HostedSession& session, const std::string& model, const InputFlags& flags,
                   IfMissing if_missing, std::span<const TensorInfo> sizes = {});

}  // namespace edgewise::cli
