// What the kernels for Linear and Conv have in common.
#pragma once

#include "backends/cpu/parts/panels.h"
#include "ops/product.h"

namespace edgewise::cpu {

/// Whether `step` is a float `op` with constant weights and an activation that has a microkernel.
bool is_weighted(const Step& step, std::string_view op);

/// The step on channels-last operands and the given packed weights.
Candidate weighted_candidate(const Step& step, const Operand& weights);

/// A window as its slides along the height and the width of an Image.
struct Slides {
  explicit Slides(const Window& window)
      : y(window[0]), x(window.size() > 1 ? window[1] : Slide{}) {}
  explicit Slides(const Step& conv)
      : Slides(weighted::window(conv.attributes, conv.inputs[weighted::kWeights].shape())) {}

  Slide y;
  Slide x;
};

/// Where the sums of a Linear or Conv go, and what is added to them.
struct Results {
  /// Empty unless the weights are packed in the variant's panels and the rest is channels-last.
  static std::optional<Results> of(const Variant& variant, const Step& step);

  Rows output;
  std::optional<Rows> residual;
  Vector bias;
};

/// The product of rows of inputs and the weights of a step, with its bias, residual and activation.
class WeightedProduct {
 public:
  WeightedProduct(const Variant& variant, const Step& step, const Results& results,
                  const std::vector<Segment>& segments);

  static double cycles(const Variant& variant, const Step& step);

  /// Of all groups.
  int64_t panels() const { return groups_ * product_.panels(); }
  /// How many rows to multiply at once: few, unless the weights come from beyond the cache.
  int64_t block_rows() const { return block_rows_; }
  /// Whether threads should share out the weights, because those are larger than the inputs.
  bool splits_columns() const { return splits_columns_; }

  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const;

 private:
  Results results_;
  int64_t groups_;
  int64_t group_outputs_;
  int64_t group_inputs_;
  PanelProduct product_;
  int64_t block_rows_;
  bool splits_columns_;
};

}  // namespace edgewise::cpu
