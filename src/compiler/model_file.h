#pragma once

#include "compiler/jit.h"
#include "edgewise/file_guard.h"
#include "formats/container/container.h"
#include "frontend/stages.h"

namespace edgewise {

/// How an ONNX model becomes a graph. A container has settled all of it.
struct ImportOptions {
  TensorLayouts input_layouts;
  TensorLayouts output_layouts;
  bool as_written = false;
  std::vector<std::string> extra_outputs;
  /// Of the inputs that have a default value, those that runs will give.
  std::vector<std::string> extra_inputs;
};

/// A stage whose graph is ready to plan.
struct ImportedStage : onnx::Stage {
  /// Of the model's structure and input shapes, whatever the other options are.
  uint64_t fingerprint = 0;
};

/// An .onnx or .ewm file, told apart by its contents. Errors leave it to the caller to name it.
class ModelFile {
 public:
  ModelFile(const std::filesystem::path& path, const Bytes& file, ImportOptions options = {});
  explicit ModelFile(const std::filesystem::path& path, ImportOptions options = {})
      : ModelFile(path, map_model(path), std::move(options)) {}

  /// Null for a container that holds a graph. A call of detach() replaces it.
  const onnx::Model* onnx_model() const { return onnx_.get(); }
  /// Those of an ONNX model: itself under the empty name, and its external data.
  const container::Source::Files& files() const { return files_; }
  /// The paths of the external data.
  std::vector<std::filesystem::path> weight_files() const;
  /// The container's, or else those of the options.
  const container::Settings& settings() const { return settings_; }
  /// The sets of shapes that a container without a graph has plans for.
  const std::vector<Shapes>& compiled_shapes() const { return compiled_shapes_; }

  /// With `shapes` filled in, and kDynamic for dimensions that are still open.
  std::vector<TensorInfo> inputs(const Shapes& shapes = {}) const;
  std::vector<TensorInfo> outputs() const;
  /// The sizes that one of inputs() may have. `rank` counts only if the model does not state one.
  std::vector<SizeRange> ranges(const TensorInfo& input, size_t rank) const;
  bool states_rank(const TensorInfo& input) const;

  /// The graph to plan, for `shapes` that leave no input open. Throws if the model needs stages.
  Graph graph(const Shapes& shapes) const;
  /// These are as in frontend/stages.h. The stages must not outlive this file, or a call of
  /// detach().
  ImportedStage first_stage(const Shapes& shapes, const std::optional<Ranges>& open = {},
                            PhaseTimer* timer = nullptr) const;
  ImportedStage next_stage(const onnx::Remainder& remainder, std::span<const int64_t> arguments,
                           bool is_exact, PhaseTimer* timer = nullptr) const;

  /// Copies the files of an ONNX model, which may then be rewritten. False if there was no need.
  bool detach();

 private:
  void open_container(const Bytes& file);
  void read_onnx();
  /// `shapes`, and those that a container fixes. Throws if they differ.
  Shapes completed(Shapes shapes) const;
  ImportedStage optimized(onnx::Stage stage, PhaseTimer* timer) const;

  ImportOptions options_;
  container::Settings settings_;
  /// Empty unless the file is a container that holds a graph.
  std::optional<container::Reader> container_;
  /// Empty unless the file is a container.
  std::optional<std::vector<TensorInfo>> stored_inputs_;
  std::vector<Shapes> compiled_shapes_;
  std::shared_ptr<const onnx::Model> onnx_;
  container::Source::Files files_;
  /// Where external data is named from.
  std::filesystem::path folder_;
  /// False for an .onnx model in memory, whose path is empty.
  bool has_folder_ = true;
  bool is_mapped_ = false;
};

/// Whether `path` has the extension of `format`, in any letter case.
bool is_named_as(const std::filesystem::path& path, FileFormat format);

}  // namespace edgewise
