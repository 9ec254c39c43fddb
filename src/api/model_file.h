#pragma once

#include <variant>

#include "api/phases.h"
#include "backends/cpu/isa.h"
#include "edgewise/compile.h"
#include "formats/container/container.h"
#include "formats/onnx/model.h"

namespace edgewise {

/// How an ONNX model becomes a graph. A container has settled all of it.
struct ImportOptions {
  Shapes shapes;
  TensorLayouts input_layouts;
  TensorLayouts output_layouts;
  bool as_written = false;
};

struct ModelGraph {
  /// `isa`, or its base if the graph has no use for the extension. Then more processors run the
  /// plan.
  const cpu::Isa& least_isa(const cpu::Isa& isa) const;

  Graph graph;
  /// Of the model's structure and input shapes, whatever the other options are.
  uint64_t fingerprint = 0;
};

/// An .onnx or .ewm file, told apart by its contents. Errors leave it to the caller to name it.
class ModelFile {
 public:
  ModelFile(const std::filesystem::path& path, ImportOptions options);

  /// Null for an ONNX model.
  const container::Reader* container() const { return std::get_if<container::Reader>(&contents_); }
  /// The container's, or else those of the options.
  container::Settings settings() const;

  /// Whether some input dimension is still open. Then the file may change or vanish meanwhile.
  bool is_dynamic() const;
  /// What an ONNX model declares, with open dimensions as kDynamic.
  std::vector<TensorInfo> declared_inputs() const;
  std::vector<TensorInfo> declared_outputs() const;

  /// The graph to plan. `shapes` are those given at first, and perhaps more.
  ModelGraph graph(const Shapes& shapes, Phases& phases) const;

  /// Throws if writing `output` would destroy the weights of an ONNX model.
  void check_output(const std::filesystem::path& output) const;

  /// Throws if the shapes given at first contradict the inputs of a container.
  void check_shapes(std::span<const TensorInfo> inputs) const;

 private:
  const onnx::Model& onnx() const { return std::get<onnx::Model>(contents_); }

  std::variant<onnx::Model, container::Reader> contents_;
  ImportOptions options_;
};

}  // namespace edgewise
