// Apple's Neural Engine.
#pragma once

#include "export/target.h"

namespace edgewise::ane {

const Accelerator& target();

/// The canonical graph of a model, but with Quantize and Dequantize left standing, and with the
/// usual norms spelled so that they fit float16.
Graph prepare(Graph graph);

/// Why Core ML cannot say a node of a prepared graph, if it cannot.
std::optional<std::string> refusal(const Graph& graph, const Node& node);

}  // namespace edgewise::ane
