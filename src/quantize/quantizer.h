// Post-training quantization. quantize_model() goes through these stages:
//
//   placement        chooses the layers, and the activations that get a Quantize and a Dequantize
//   equalization     evens out the ranges of channels
//   calibration      observes the activations, chooses `ranges` and `rounding`, and inserts QDQ
//   mixed_precision  gives more bits to sensitive tensors, as `sensitivity` finds them
//   speed            keeps in float what the planner expects to be faster so
#pragma once

#include "formats/encodings/encodings.h"
#include "formats/onnx/model.h"
#include "quantize/sensitivity.h"

namespace edgewise::quant {

/// Checked options, with the files that they name.
struct Recipe {
  /// Throws if an option is out of range or a file cannot be read.
  explicit Recipe(QuantizeOptions given);

  bool is_for_htp() const { return options.target == "htp"; }
  bool has_encodings() const {
    return !options.encodings_in.empty() || !options.encodings_out.empty();
  }
  /// Whether the model must be one graph of fixed sizes.
  bool needs_one_graph() const { return is_for_htp() || has_encodings(); }
  /// Whether the user has left the bits and the scales to us, for a CPU.
  bool seeks_speed() const {
    return !needs_one_graph() && !options.error_budget && options.activation_bits == 8 &&
           options.prefer == Preference::kSpeed;
  }

  QuantizeOptions options;
  std::vector<Override> overrides;
  Encodings encodings;
};

struct Quantized {
  onnx::Model model;
  QuantizeReport report;
  Encodings encodings;
};

/// Throws if the graph is quantized already.
void require_float(const Graph& graph);
/// Throws unless the model is float and has a layer.
void check_quantizable(const Subject& subject);

/// Quantizes a model that passes that check. `source` is the file that it came from, which is
/// needed only if the recipe has encodings. `target` is the processor that it is to be fast on.
/// Throws rather than return a ruined model.
Quantized quantize_model(const Subject& model, const onnx::Model* source, const Recipe& recipe,
                         const Backend& target, const Context& context);

/// Gives more bits to the tensors whose rounding does the outputs most harm for what it saves, as
/// QuantizeOptions::error_budget describes, and returns them with the errors that are left. Throws
/// an error that names the cause if these would ruin the model.
std::pair<Precisions, OutputErrors> search_mixed_precision(const Precisions& requested,
                                                           const Trials& trials);

}  // namespace edgewise::quant
