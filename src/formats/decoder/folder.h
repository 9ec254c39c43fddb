// The folder of a language model, as Optimum or onnxruntime-genai writes it.
#pragma once

#include <filesystem>

#include "formats/decoder/settings.h"

namespace edgewise {

struct DecoderFolder {
  std::filesystem::path model;
  /// Its context_limit is what the configuration says, or else 0.
  DecoderSettings settings;
  /// What the configuration says, or else 0.
  int64_t head_size = 0;
  /// All but the model that were read.
  std::vector<std::filesystem::path> files;
};

/// Whether `path` is a folder with a tokenizer or a configuration.
inline bool is_decoder_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path / "tokenizer.json", ignored) ||
         std::filesystem::exists(path / "config.json", ignored) ||
         std::filesystem::exists(path / "genai_config.json", ignored);
}

/// `path` is the folder, or a model in it or in its folder "onnx". Errors name the file within it.
DecoderFolder read_decoder_folder(const std::filesystem::path& path);

}  // namespace edgewise
