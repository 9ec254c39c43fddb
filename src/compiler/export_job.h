#pragma once

#include "compiler/file_guard.h"
#include "compiler/model_file.h"
#include "edgewise/export.h"

namespace edgewise {

/// A model as an exporter wants it, with its own spelling if the file keeps that.
class SourceModel {
 public:
  /// `file` is what open_as_written() gave for `path`. Errors name it.
  SourceModel(std::filesystem::path path, ModelFile file, const Shapes& shapes);

  /// Null for a container that holds a graph in place of an ONNX model.
  const onnx::Model* onnx() const { return file_.onnx_model(); }
  /// Requires onnx().
  std::string_view onnx_bytes() const { return file_.files().at("").text(); }
  const std::filesystem::path& path() const { return path_; }
  const Graph& graph() const { return graph_; }

 private:
  std::filesystem::path path_;
  ModelFile file_;
  Graph graph_;
};

/// The file that `path` names, with the spelling of an ONNX model kept. Errors name it.
ModelFile open_as_written(const std::filesystem::path& path, const Shapes& shapes);

/// `output` with `suffix` in place of `extension`, or after its name if that ends otherwise.
std::filesystem::path beside(const std::filesystem::path& output, std::string_view extension,
                             std::string_view suffix);

// The handlers of the options are set. `files` knows the inputs and `output`, and is told of the
// files beside it before any is written.
ExportReport export_for_htp(const SourceModel& source, const std::filesystem::path& output,
                            const ExportOptions& options, FileGuard& files);
ExportReport export_for_ane(const SourceModel& source, const std::filesystem::path& output,
                            const ExportOptions& options, FileGuard& files);

}  // namespace edgewise
