// What users bring in place of an ONNX model, told by its contents. The refusals throw an
// InvalidModelError that says what the thing is and what to do, or return if they do not know it.
// The caller's context names the file.
#pragma once

#include <filesystem>
#include <string_view>

namespace edgewise::onnx {

/// Whether `file` is a whole protobuf message with the version and the graph of an ONNX model.
bool looks_like_model(std::string_view file);

/// What a checkout or a download leaves in place of a large file. These signatures are long enough
/// to tell even from raw weights.
void refuse_placeholder(std::string_view file);

/// Those, the models of other frameworks, archives, and a model's inputs.
void refuse_near_miss(std::string_view file);

/// The models of other frameworks that are folders.
void refuse_model_folder(const std::filesystem::path& path);

}  // namespace edgewise::onnx
