// Qualcomm's NPU, the Hexagon Tensor Processor.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "export/target.h"
#include "formats/onnx/model.h"

namespace edgewise::htp {

struct Soc {
  std::string_view name;
  int model = 0;  ///< The number by which Qualcomm's compiler knows it.
  Accelerator target;
};

inline constexpr std::string_view kDefaultSoc = "sm8650";

std::span<const Soc> socs();
/// In either case. Throws an Error that lists the known ones.
const Soc& find_soc(std::string_view name);

/// Why the HTP cannot take a node of a canonical graph, if it cannot. For its time, see
/// Accelerator::seconds.
std::optional<std::string> refusal(const Graph& graph, const Node& node);

/// The bytes of a standard ONNX model with the ports of `graph`, spelled for the HTP. The graph is
/// canonical, and no node of it is refused. Integer primitives go back to QDQ.
std::string to_onnx(const Graph& graph, const Soc& soc);

/// Erases the spelling of an imported graph, as far as that suits the HTP: only a Clip joins its
/// producer, and Q/DQ pairs stay. It is also the graph to quantize. A canonical graph will do too.
Graph prepare(Graph graph);

/// Throws an Error that lists the parts of a prepared graph which the HTP cannot take.
void check_supported(const Graph& prepared, const Soc& soc);

/// The scales with which a model stores its constants. Importing turns those into floats.
std::vector<Quantization> stated_grids(const onnx::Model& model);

enum class LinearForm : uint8_t { kAuto, kLinear, kConv };

struct Choices {
  LinearForm linear = LinearForm::kAuto;
  bool split_heads = false;
  bool pad_channels = false;
};

struct Spelling {
  onnx::Model model;
  /// By the cost model.
  double seconds = 0;
  int transposes = 0;
  /// Layers with a quantized input that run in float16, for want of a scale for their result or of
  /// weights that the HTP can take as integers.
  int float_layers = 0;
};

/// Spells a prepared graph. Throws as check_supported() does.
Spelling spell(const Graph& prepared, const Soc& soc, const Choices& choices = {},
               std::span<const Quantization> grids = {});

}  // namespace edgewise::htp
