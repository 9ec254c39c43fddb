#pragma once

#include "base/notice.h"
#include "compiler/model_file.h"
#include "edgewise/export.h"

namespace edgewise {

/// One call of export_model().
struct ExportJob {
  /// The name of the model, for errors.
  std::string name;
  /// Null where `graph` is not what the file describes.
  const ModelFile* file;
  /// As the model is written, if the file keeps that.
  Graph graph;
  std::filesystem::path output;
  /// Its on_stage is set.
  ExportOptions options;
  /// It knows the inputs and `output`, and is told of the files beside that before any is written.
  FileGuard files;
};

/// The options that were given, named "planned", and then each other choice for their target.
std::vector<std::pair<std::string, ExportOptions>> variants_of(const ExportOptions& given);

ExportReport export_for_htp(ExportJob& job);
ExportReport export_for_ane(ExportJob& job);

/// The part of export_model() for language models.
ExportReport export_decoder(const std::filesystem::path& model, const std::filesystem::path& output,
                            const ExportOptions& options);

/// The file that `path` names, with the nodes of an ONNX model kept as they are. Errors name it.
ModelFile open_as_written(const std::filesystem::path& path);

/// `output` with `suffix` in place of `extension`, or after its name if that ends otherwise.
std::filesystem::path beside(const std::filesystem::path& output, std::string_view extension,
                             std::string_view suffix);

}  // namespace edgewise
