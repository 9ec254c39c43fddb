#include "quantize/encodings.h"

namespace edgewise::quant {
namespace {

/// It is the same for any arrangement of the elements.
double energy(const Tensor& tensor) {
  const Tensor dense = tensor.dense();
  double sum = 0;
  for (const double x : floats_of(dense)) sum += x * x;
  return sum;
}

/// The initializer of one of `sources` that holds `weights`, in whatever order.
std::string initializer_of(const Tensor& weights, const onnx::Model& model,
                           const std::set<const onnx::Node*>& sources) {
  for (const onnx::Node* node : sources) {
    const auto entry = model.initializers.find(node->inputs.size() > 1 ? node->inputs[1] : "");
    if (entry == model.initializers.end()) continue;
    const Tensor& stored = entry->second;
    if (stored.dtype() != DType::kFloat32 || stored.count() != weights.count()) continue;
    const double expected = energy(stored);
    if (std::abs(energy(weights) - expected) <= 1e-9 * expected) return entry->first;
  }
  return "";
}

Precision activation_from(const Encoding& encoding) {
  if (encoding.is_float) return {kFloatBits, true};
  require(encoding.bits == 8 || encoding.bits == 16,
          "it has {} bits, but an activation can have 8 or 16", encoding.bits);
  require(encoding.scales.size() == 1, "it has {} scales, but an activation can have only one",
          encoding.scales.size());
  return {encoding.bits, true, encoding.scales, static_cast<int32_t>(encoding.zero_points[0])};
}

/// Weights are always symmetric, so another encoding gives the symmetric one that covers its range.
Precision weights_from(const Encoding& encoding, size_t filters) {
  if (encoding.is_float) return {kFloatBits, true};
  require(encoding.bits == 4 || encoding.bits == 8, "it has {} bits, but weights can have 4 or 8",
          encoding.bits);
  require(encoding.scales.size() == 1 || encoding.scales.size() == filters,
          "it has {} scales, but the layer has {} output channels", encoding.scales.size(),
          filters);
  const double half = std::exp2(encoding.bits - 1);
  Floats scales(filters);
  for (size_t i = 0; i < filters; ++i) {
    const size_t k = i % encoding.scales.size();
    const auto below = static_cast<double>(encoding.zero_points[k]);
    scales[i] = encoding.scales[k] * std::max(below / half, (2 * half - 1 - below) / (half - 1));
  }
  return {encoding.bits, true, std::move(scales)};
}

}  // namespace

TensorNames name_tensors(const onnx::Model& model, const Placement& placement) {
  std::map<std::string, const onnx::Node*> by_name;
  for (const onnx::Node& node : model.nodes) {
    if (!node.inputs.empty() && !node.outputs.empty()) by_name.emplace(node.name, &node);
  }
  const auto sources_of = [&](const Node& node) {
    std::set<const onnx::Node*> found;  // In the model's order.
    for (const std::string& name : node.sources) {
      if (by_name.contains(name)) found.insert(by_name.at(name));
    }
    return found;
  };

  // A point is what its producer writes, and what its layers read.
  TensorNames names;
  for (const QdqPoint& point : placement.points) {
    std::set<std::string>& own = names.activations.emplace_back();
    if (!point.is_stored) continue;
    const auto sources = sources_of(*placement.graph.producer(point.value));
    if (!sources.empty()) own.insert((*sources.rbegin())->outputs[0]);
  }
  for (const Layer& layer : placement.layers) {
    const auto sources = sources_of(layer.node);
    if (!sources.empty()) names.activations[layer.input].insert((*sources.begin())->inputs[0]);
    names.weights.push_back(initializer_of(layer.weights, model, sources));
  }
  return names;
}

std::vector<std::string> apply_encodings(const Encodings& encodings, const TensorNames& names,
                                         Precisions& precisions) {
  std::vector<std::string> unused;
  unused.reserve(encodings.activations.size() + encodings.parameters.size());
  for (const auto& [name, encoding] : encodings.activations) unused.push_back(name);
  for (const auto& [name, encoding] : encodings.parameters) unused.push_back(name);
  const auto apply = [&](const auto& table, const std::string& name, Precision& precision,
                         const auto& convert) {
    if (!table.contains(name)) return;
    precision = in_context(fmt::format("the encoding of '{}'", name),
                           [&] { return convert(table.at(name)); });
    std::erase(unused, name);
  };
  for (size_t i = 0; i < names.activations.size(); ++i) {
    for (const std::string& name : names.activations[i]) {
      apply(encodings.activations, name, precisions.activations[i], activation_from);
    }
  }
  for (size_t i = 0; i < names.weights.size(); ++i) {
    const size_t filters = precisions.placement->layers[i].bias.count();
    apply(encodings.parameters, names.weights[i], precisions.weights[i],
          [&](const Encoding& encoding) { return weights_from(encoding, filters); });
  }
  return unused;
}

Encodings collect_encodings(const TensorNames& names, Calibration& calibration,
                            const Precisions& precisions) {
  const Encoding in_float{.bits = kFloatBits, .is_float = true};
  Encodings encodings;
  for (size_t point = 0; point < names.activations.size(); ++point) {
    Encoding encoding = in_float;
    if (const int bits = precisions.bits_at(point); bits != kFloatBits) {
      const Affine affine = calibration.affine(precisions, point);
      encoding = {.bits = bits, .scales = {affine.scale}, .zero_points = {affine.zero_point}};
    }
    for (const std::string& name : names.activations[point]) encodings.activations[name] = encoding;
  }
  for (size_t layer = 0; layer < names.weights.size(); ++layer) {
    if (names.weights[layer].empty()) continue;
    Encoding& encoding = encodings.parameters[names.weights[layer]] = in_float;
    if (const int bits = precisions.weights[layer].bits; bits != kFloatBits) {
      const Floats& scales = calibration.rounded(layer, bits).scales;
      encoding = {bits, false, true, scales, Ints(scales.size(), int64_t{1} << (bits - 1))};
    }
  }
  return encodings;
}

Encodings encodings_of(const onnx::Model& model) {
  Encodings encodings;
  for (const onnx::Node& node : model.nodes) {
    const bool is_parameter =
        node.op == "DequantizeLinear" && model.initializers.contains(node.inputs[0]);
    if (!is_parameter && node.op != "QuantizeLinear") continue;
    const Tensor& zero_points = model.initializers.at(node.inputs[2]);
    const DType dtype = zero_points.dtype();
    const bool is_signed = dtype != DType::kUint8 && dtype != DType::kUint16;
    Encoding encoding{
        .bits = model.packed.contains(node.inputs[2]) ? 4 : 8 * static_cast<int>(size_of(dtype)),
        .is_symmetric = is_signed,
        .scales = model.initializers.at(node.inputs[1]).floats(),
        .zero_points = zero_points.ints()};
    // A bias takes its scale from its layer.
    if (encoding.bits == 32) continue;
    for (int64_t& zero_point : encoding.zero_points)
      zero_point += is_signed ? 1 << (encoding.bits - 1) : 0;
    (is_parameter ? encodings.parameters : encodings.activations)[node.inputs[0]] =
        std::move(encoding);
  }
  return encodings;
}

}  // namespace edgewise::quant
