// Post-training quantization. quantize_graph() goes through these stages:
//
//   placement        chooses the layers, and the activations that get a Quantize and a Dequantize
//   equalization     evens out the ranges of channels
//   calibration      observes the activations, chooses `ranges` and `rounding`, and inserts QDQ
//   mixed_precision  gives more bits to sensitive tensors, as `error_meter` finds them
#pragma once

#include "formats/encodings/encodings.h"
#include "formats/onnx/model.h"
#include "quantize/calibration.h"
#include "quantize/error_meter.h"

namespace edgewise::quant {

/// Checked options, with the files that they name.
struct Recipe {
  /// Throws if an option is out of range or a file cannot be read.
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
  Graph graph;  ///< See Calibration::insert_qdq().
  QuantizeReport report;
  Encodings encodings;
};

/// Throws unless the graph is float and has a layer.
void check_quantizable(const Graph& graph);

/// Quantizes a graph that passes that check. `source` is the model that it came from, which is
/// needed only if the recipe has encodings. Throws rather than return a ruined model.
Quantized quantize_graph(const Graph& graph, const onnx::Model* source, const Recipe& recipe,
                         const Context& context);

/// Gives more bits to the tensors whose rounding does the outputs most harm for what it saves, as
/// QuantizeOptions::error_budget describes, and returns them with the errors that are left. Throws
/// an error that names the cause if these would ruin the model.
std::pair<Precisions, OutputErrors> search_mixed_precision(const Precisions& requested,
                                                           Calibration& calibration,
                                                           OutputMeter& meter,
                                                           const Context& context);

}  // namespace edgewise::quant
