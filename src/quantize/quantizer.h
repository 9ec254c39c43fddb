#pragma once

#include "edgewise/quantize.h"
#include "formats/encodings/encodings.h"
#include "formats/onnx/model.h"
#include "quantize/mixed_precision.h"
#include "quantize/overrides.h"
#include "quantize/runner.h"

namespace edgewise::quant {

/// Checked options, with the files that they name.
struct Recipe {
  /// Throws if an option is out of range or a file cannot be read. `on_notice` must be set.
  explicit Recipe(QuantizeOptions given);

  bool is_for_htp() const { return options.target == "htp"; }
  bool has_encodings() const {
    return !options.encodings_in.empty() || !options.encodings_out.empty();
  }

  QuantizeOptions options;
  std::vector<Override> overrides;
  Encodings encodings;
};

struct Quantized {
  /// Float primitives, Quantize and Dequantize, and constants that carry their quantization.
  Graph graph;
  QuantizeReport report;
  Encodings encodings;
};

/// Throws unless the graph is float and has a layer.
void check_quantizable(const Graph& graph);

/// Quantizes a canonical graph that passes that check. `source` is the model that it came from,
/// which is needed only if the recipe has encodings. Throws rather than return a ruined model.
Quantized quantize_graph(const Graph& graph, const onnx::Model* source, const Recipe& recipe,
                         const RoundTrip& as_written, const Workbench& bench);

}  // namespace edgewise::quant
