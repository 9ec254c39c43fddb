// Runs an ONNX model of any sizes through its stages, as a session does, and shows tensors within.
#pragma once

#include <list>

#include "exec/executor.h"
#include "exec/specialize.h"
#include "frontend/stages.h"
#include "quantize/subject.h"

namespace edgewise::quant {

/// A Mul by 1 in the model, whose operand is to be shown.
struct Tap {
  size_t result;
  /// Counted from the end. It is moved last.
  int64_t channel_axis = -1;
};

/// By the names of their nodes.
using Taps = std::map<std::string, Tap>;

class StagedRunner final : public Runner {
 public:
  /// Without taps, its results are the model's outputs.
  StagedRunner(onnx::Model model, Taps taps, bool prefer_size, Machine machine);

  const Results& run(std::span<const Tensor> inputs) override;

  /// Each stage that has run, as it was imported, at the largest sizes that it has had.
  std::vector<Graph> stage_graphs() const;

 private:
  struct Stage {
    /// What comes before it. Null at the start.
    const onnx::Remainder* entry;
    onnx::Stage imported;
    std::shared_ptr<const Program> program;
    /// The result that each output after the imported ones belongs to.
    std::vector<size_t> shown;
    StageMatcher matcher;
    /// With the bytes of the inputs that came with them.
    std::pair<int64_t, Arguments> largest;

    // For the latest arguments.
    Arguments arguments;
    std::optional<Specialization> specialization;
    std::optional<Executor> executor;
  };

  Stage& enter(const onnx::Remainder* entry, const Arguments& arguments);
  onnx::Stage import(const onnx::Remainder* entry, const Arguments& arguments, bool is_exact) const;
  Stage& compile(const onnx::Remainder* entry, const Arguments& arguments, bool is_exact);
  Graph with_taps(Graph graph, std::vector<size_t>& shown) const;
  void bind(Stage& stage, const Arguments& arguments);
  /// Gives the inputs and then the outputs.
  std::vector<Tensor> run_stage(Stage& stage, std::vector<Tensor> tensors, uint64_t seed);

  const onnx::Model model_;
  Taps taps_;
  bool prefer_size_;
  Machine machine_;
  std::shared_ptr<Workspace> arena_ = std::make_shared<Workspace>();
  std::list<Stage> stages_;  ///< The oldest first.
  /// One for each junction, by the key of its baggage.
  std::map<std::string, std::shared_ptr<const onnx::Remainder>> junctions_;
  Results results_;
};

}  // namespace edgewise::quant
