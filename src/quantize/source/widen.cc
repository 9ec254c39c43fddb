#include "quantize/source/widen.h"

#include "frontend/flatten.h"
#include "ops/elementwise.h"

namespace edgewise::quant {
namespace {

constexpr auto kFloat32Code = static_cast<int64_t>(DType::kFloat32);

bool is_16_bit_float(int64_t code) {
  return code == static_cast<int64_t>(DType::kFloat16) ||
         code == static_cast<int64_t>(DType::kBfloat16);
}

void widen_tensors(onnx::Tensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (is_16_bit_float(static_cast<int64_t>(tensor.dtype())))
      tensor = Op(ops::Cast{.to = DType::kFloat32}).evaluate(std::span(&tensor, 1))[0];
  }
}

/// `renamed` has the float32 twins of the model's inputs and outputs.
onnx::Model widen_graph(onnx::Model graph, const std::map<std::string, std::string>& renamed) {
  const auto rename = [&](std::string& name) {
    if (renamed.contains(name)) name = renamed.at(name);
  };
  widen_tensors(graph.initializers);
  for (auto* ports : {&graph.inputs, &graph.optional_inputs, &graph.outputs}) {
    for (onnx::Declaration& port : *ports) {
      rename(port.name);
      if (is_16_bit_float(port.element_type)) port.element_type = kFloat32Code;
    }
  }
  for (onnx::Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    widen_tensors(node.tensor_attributes);
    for (const char* name : {"to", "dtype"}) {
      if (node.domain.empty() && is_16_bit_float(node.attributes.integer(name, 0)))
        node.attributes.set(name, kFloat32Code);
    }
    for (auto& [name, body] : node.graphs)
      body = std::make_shared<onnx::Model>(widen_graph(*body, renamed));
  }
  return graph;
}

}  // namespace

onnx::Model in_float32(const onnx::Model& flat) {
  std::map<std::string, std::string> renamed;
  std::vector<onnx::Node> casts;
  for (const auto* ports : {&flat.inputs, &flat.outputs}) {
    for (const auto& [name, type, shape] : *ports) {
      const std::string twin = name + "/float32";
      if (!is_16_bit_float(type) || !renamed.emplace(name, twin).second) continue;
      const bool is_input = ports == &flat.inputs;
      casts.push_back({name + "/Cast",
                       "Cast",
                       "",
                       {is_input ? name : twin},
                       {is_input ? twin : name},
                       {{"to", is_input ? kFloat32Code : type}}});
    }
  }
  onnx::Model wide = widen_graph(flat, renamed);
  wide.inputs = flat.inputs;
  wide.outputs = flat.outputs;
  wide.nodes.insert(wide.nodes.end(), casts.begin(), casts.end());
  return onnx::flatten(wide);
}

}  // namespace edgewise::quant
