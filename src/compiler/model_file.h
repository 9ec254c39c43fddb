#pragma once

#include "backends/cpu/isa.h"
#include "edgewise/compile.h"
#include "formats/container/container.h"
#include "frontend/stages.h"
#include "session/phases.h"

namespace edgewise {

/// How an ONNX model becomes a graph. A container has settled all of it.
struct ImportOptions {
  Shapes shapes;
  TensorLayouts input_layouts;
  TensorLayouts output_layouts;
  bool as_written = false;
  std::vector<std::string> extra_outputs;
};

struct ModelGraph {
  /// `isa`, or its base if the graph has no use for the extension. Then more processors run the
  /// plan.
  const cpu::Isa& least_isa(const cpu::Isa& isa) const;

  Graph graph;
  /// Of the model's structure and input shapes, whatever the other options are.
  uint64_t fingerprint = 0;
};

/// A stage whose graph has moved to `model`, and is ready to plan.
struct ModelStage {
  ModelGraph model;
  onnx::Stage stage;
};

/// An .onnx or .ewm file, told apart by its contents. Errors leave it to the caller to name it.
class ModelFile {
 public:
  ModelFile(const std::filesystem::path& path, const Bytes& file, ImportOptions options);

  /// Null for an ONNX model, and for a container that holds one in place of a graph.
  const container::Reader* container() const { return container_ ? &*container_ : nullptr; }
  /// Null where container() is not. A call of detach() replaces it.
  const onnx::Model* onnx_model() const { return onnx_.get(); }
  /// The container's, or else those of the options.
  container::Settings settings() const { return settings_; }

  /// Whether some input dimension is still open. Then the file may change or vanish meanwhile.
  bool is_dynamic() const;
  /// What an ONNX model declares, with open dimensions as kDynamic.
  std::vector<TensorInfo> declared_inputs() const;
  std::vector<TensorInfo> declared_outputs() const;

  /// The graph to plan. `shapes` are those given at first, and perhaps more.
  /// Throws if the model needs stages.
  ModelGraph graph(const Shapes& shapes, Phases& phases) const;
  /// The same for any model. The stages must not outlive this file, or a call of detach().
  ModelStage first_stage(const Shapes& shapes, Phases& phases) const;
  ModelStage next_stage(const onnx::Remainder& remainder, const Tensor& decision,
                        Phases& phases) const;

  /// The sets of shapes that a container without a graph has plans for.
  const std::vector<Shapes>& compiled_shapes() const { return compiled_shapes_; }

  /// Those of an ONNX model: itself under the empty name, and its external data.
  const container::Source::Files& files() const { return files_; }
  /// Copies them, so that they may be rewritten. False if there was no need.
  bool detach();

 private:
  void open_container(const Bytes& file);
  void read_onnx();
  ModelStage finish(onnx::Stage stage, Phases& phases) const;

  std::optional<container::Reader> container_;
  std::shared_ptr<const onnx::Model> onnx_;
  container::Source::Files files_;
  /// Where external data is named from.
  std::filesystem::path folder_;
  std::vector<Shapes> compiled_shapes_;
  bool is_mapped_ = false;
  container::Settings settings_;
  ImportOptions options_;
};

}  // namespace edgewise
