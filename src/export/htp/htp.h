// Qualcomm's NPU, the Hexagon Tensor Processor.
#pragma once

#include "edgewise/export.h"
#include "export/target.h"
#include "formats/onnx/model.h"

namespace edgewise::htp {

const Accelerator& target();

struct Soc {
  std::string_view name;
  int model = 0;  ///< The number by which Qualcomm's compiler knows it.
};
inline constexpr Soc kSocs[] = {{"sm8550", 43}, {"sm8650", 57}, {"sm8750", 69}};

/// In either case; no name means the SM8650. Throws an InputError that lists the known ones.
const Soc& find_soc(std::string_view name);

/// The canonical graph, changed to suit the HTP: it has Q/DQ pairs in place of integer primitives,
/// and only a Clip is fused. It is also the graph to quantize.
Graph legalize(Graph graph);

/// Throws an UnsupportedError that lists the parts of a legal graph which the HTP cannot take.
void require_supported(const Graph& legal);

/// The scales with which a model stores its constants. Importing turns those into floats.
std::vector<Quantization> stated_grids(const onnx::Model& model);

/// One that the HTP will execute.
struct Transpose {
  /// The model's nodes that read its result.
  std::vector<std::string> nodes;
  bool is_at_port = false;
  int64_t bytes = 0;
};

struct Exported {
  onnx::Model model;
  /// By the cost model.
  double seconds = 0;
  std::vector<Transpose> transposes;
  /// Layers with a quantized input that run in float16, for want of a scale for their result or of
  /// weights that the HTP can take as integers.
  int float_layers = 0;
};

/// A standard ONNX model with the ports of a legal graph. Heads are split and channels padded only
/// if the options force that. Throws as require_supported() does.
Exported lower(const Graph& legal, const ExportOptions& options = {},
               std::span<const Quantization> grids = {});

}  // namespace edgewise::htp
