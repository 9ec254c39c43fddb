#pragma once

#include <variant>

#include "edgewise/compile.h"
#include "formats/container/container.h"
#include "formats/onnx/model.h"

namespace edgewise {

/// An .onnx or .ewm file, told apart by its contents. Errors leave it to the caller to name it.
class ModelFile {
 public:
  ModelFile(const std::filesystem::path& path, Shapes shapes);

  /// Null for an ONNX model.
  const container::Reader* container() const { return std::get_if<container::Reader>(&contents_); }
  /// The container's, or else the defaults.
  container::Settings settings() const;

  /// Whether some input dimension is still open. Then the file may change or vanish meanwhile.
  bool is_dynamic() const;
  /// What an ONNX model declares, with open dimensions as kDynamic.
  std::vector<TensorInfo> declared_inputs() const;
  std::vector<TensorInfo> declared_outputs() const;

  /// The canonical graph, for the shapes given at first, or for others.
  Graph graph() const { return graph(shapes_); }
  Graph graph(const Shapes& shapes) const;

  /// Throws if the shapes given at first contradict the inputs of a container.
  void check_shapes(std::span<const TensorInfo> inputs) const;

 private:
  const onnx::Model& onnx() const { return std::get<onnx::Model>(contents_); }

  std::variant<onnx::Model, container::Reader> contents_;
  Shapes shapes_;
};

}  // namespace edgewise
