// Some shapes, branches and loops depend on values that only a run can give. Such a model runs in
// *stages*: each is a program, and ends at a *junction*, where the next one is chosen. Most models
// have one stage, which starts at junction 0.
//
// A run reaches a junction with tensors, and with numbers: the sizes of those tensors, and the
// value that was needed. These *arguments* choose among the junction's stages, and give the open
// sizes of the chosen one their values. The body of a loop ends at its own junction.
#pragma once

#include "program/program.h"

namespace edgewise {

using Arguments = std::vector<int64_t>;

/// Those of junction 0 are the rank and the sizes of each input of the model.
void append_shape(Arguments& arguments, std::span<const int64_t> shape);

/// Those of a later junction end with two for each element of the tensor that decides: its value
/// and 0 if it is a whole number, and otherwise 0 and its bits as a double.
void append_decision(Arguments& arguments, const TensorRef& decision);

/// A stage's tensors go by number: first its inputs, then its outputs.
struct StageExit {
  /// An input of the next stage.
  struct Carried {
    size_t tensor = 0;
    /// A tensor that is added to its end, as a loop gathers its results.
    std::optional<size_t> appended;
  };

  uint64_t junction = 0;
  std::vector<Carried> carried;
  /// All but those of the decision.
  Sizes arguments;
  std::optional<size_t> decider;
};

/// Where a program belongs among the stages of its model.
struct StageLinks {
  uint64_t junction = 0;
  /// For each argument, the one value that the program is for. Where there is none, the argument is
  /// the value of the program's next symbol.
  std::vector<std::optional<int64_t>> parameters;
  /// Empty for a stage that gives the model's outputs.
  std::optional<StageExit> exit;
};

/// Those of a first stage that is for just these inputs.
StageLinks fixed_links(std::span<const TensorInfo> inputs);

/// Tells whether a stage is right for some arguments. It allocates only the first time.
class StageMatcher {
 public:
  /// `symbols` is null if the stage has none.
  bool admits(const StageLinks& links, const Symbols* symbols, std::span<const int64_t> arguments);
  /// For the arguments that were admitted last.
  const SizeValues& values() const { return values_; }
  /// The guard that refused the last arguments, if one did.
  const Guard* broken_guard() const { return broken_; }

 private:
  std::vector<int64_t> symbol_values_;
  SizeValues values_;
  const Guard* broken_ = nullptr;
};

}  // namespace edgewise
