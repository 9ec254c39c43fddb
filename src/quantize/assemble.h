#pragma once

#include "graph/builder.h"
#include "quantize/calibrate.h"
#include "quantize/precisions.h"
#include "quantize/rounding.h"

namespace edgewise::quant {

/// Float primitives with Quantize and Dequantize nodes between them, and rounded weights.
struct Assembled {
  Graph graph;
  /// Each layer's result, before it is quantized.
  std::vector<ValueId> results;
};

/// Makes quantized versions of one calibrated graph, and remembers the ranges and weights that they
/// have in common. Its arguments must outlive it.
class Assembler {
 public:
  Assembler(const Graph& graph, const Sites& sites, const Calibration& calibration,
            const Workbench& bench, const QuantizeOptions& options);

  const Graph& graph() const { return graph_; }
  const Sites& sites() const { return sites_; }

  Assembled assemble(const Precisions& precisions);

  // Neither is for what stays float.
  Affine affine(const Precisions& precisions, size_t site);
  /// Requires that these precisions were assembled.
  const RoundedLayer& rounded(const Precisions& precisions, size_t layer) const;

 private:
  Affine calibrated_affine(size_t site, int bits);
  void round_new_weights(const Precisions& precisions);
  ValueId round_trip(Builder& builder, ValueId x, const Precisions& precisions, size_t site);
  void set_parameters(Graph& graph, Node& node, const Precisions& precisions, size_t layer);

  const Graph& graph_;
  const Sites& sites_;
  const Calibration& calibration_;
  const Workbench& bench_;
  const QuantizeOptions& options_;
  // By index and bits.
  std::map<std::pair<size_t, int>, Affine> affines_;
  std::map<std::pair<size_t, int>, RoundedLayer> rounded_;
};

}  // namespace edgewise::quant
