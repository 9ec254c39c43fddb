#include "quantize/named_encodings.h"

#include <cmath>
#include <set>

namespace edgewise::quant {
namespace {

/// It is the same for any arrangement of the elements.
double energy(const Tensor& tensor) {
  const Tensor dense = tensor.dense();
  double sum = 0;
  for (const double x : floats_of(dense)) sum += x * x;
  return sum;
}

class Namer {
 public:
  Namer(const onnx::Model& model, const Graph& graph) : model_(model), graph_(graph) {
    for (const onnx::Node& node : model.nodes) {
      if (!node.inputs.empty() && !node.outputs.empty()) nodes_.emplace(node.name, &node);
    }
  }

  /// What the site's layers read, and what its producer writes.
  std::vector<std::string> names(const Sites& sites, const Site& site) const {
    std::set<std::string> names;
    for (const size_t layer : site.layers) {
      const std::vector<const onnx::Node*> readers =
          sources(graph_.nodes[sites.layers[layer].node]);
      if (!readers.empty()) names.insert(readers.front()->inputs[0]);
    }
    if (site.is_stored) {
      const std::vector<const onnx::Node*> writers = sources(*graph_.producer(site.value));
      if (!writers.empty()) names.insert(writers.back()->outputs[0]);
    }
    return {names.begin(), names.end()};
  }

  std::string initializer(const Node& layer) const {
    const Tensor& weights = *graph_.constant(layer.inputs[weighted::kWeights]);
    for (const onnx::Node* node : sources(layer)) {
      const auto entry = model_.initializers.find(node->inputs.size() > 1 ? node->inputs[1] : "");
      if (entry == model_.initializers.end()) continue;
      const Tensor& stored = entry->second;
      if (stored.dtype() != DType::kFloat32 || stored.count() != weights.count()) continue;
      const double expected = energy(stored);
      if (std::abs(energy(weights) - expected) <= 1e-9 * expected) return entry->first;
    }
    return "";
  }

 private:
  /// In the model's order.
  std::vector<const onnx::Node*> sources(const Node& node) const {
    std::vector<const onnx::Node*> found;
    for (const std::string& name : node.sources) {
      if (const auto entry = nodes_.find(name); entry != nodes_.end())
        found.push_back(entry->second);
    }
    std::ranges::sort(found);
    return found;
  }

  const onnx::Model& model_;
  const Graph& graph_;
  std::map<std::string, const onnx::Node*> nodes_;
};

Precisions::Activation activation_from(const Encoding& encoding) {
  if (encoding.is_float) return {kFloatBits, true};
  require(encoding.bits == 8 || encoding.bits == 16,
          "it has {} bits, but an activation can have 8 or 16", encoding.bits);
  require(encoding.scales.size() == 1, "it has {} scales, but an activation can have only one",
          encoding.scales.size());
  const int64_t zero_point = encoding.zero_points[0];
  require(zero_point >= 0 && zero_point < 1 << encoding.bits, "its range does not hold 0");
  return {encoding.bits, true,
          Affine{static_cast<float>(encoding.scales[0]), static_cast<int32_t>(zero_point)}};
}

/// Weights are always symmetric, so another encoding gives the symmetric one that covers its range.
Precisions::Weights weights_from(const Encoding& encoding, size_t filters) {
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

TensorNames name_tensors(const onnx::Model& model, const Graph& graph, const Sites& sites) {
  const Namer namer(model, graph);
  TensorNames names;
  for (const Site& site : sites.sites) names.activations.push_back(namer.names(sites, site));
  for (const Layer& layer : sites.layers) {
    names.weights.push_back(namer.initializer(graph.nodes[layer.node]));
  }
  return names;
}

std::vector<std::string> apply_encodings(const Encodings& encodings, const TensorNames& names,
                                         const Graph& graph, const Sites& sites,
                                         Precisions& precisions) {
  std::set<std::string> used;
  const auto apply = [&](const auto& table, const std::string& name, const auto& set) {
    const auto entry = table.find(name);
    if (entry == table.end()) return;
    in_context(fmt::format("the encoding of '{}'", name), [&] { set(entry->second); });
    used.insert(name);
  };
  for (size_t site = 0; site < sites.sites.size(); ++site) {
    for (const std::string& name : names.activations[site]) {
      apply(encodings.activations, name, [&](const Encoding& encoding) {
        precisions.activations[site] = activation_from(encoding);
      });
    }
  }
  for (size_t layer = 0; layer < sites.layers.size(); ++layer) {
    const Filters filters(graph, graph.nodes[sites.layers[layer].node]);
    apply(encodings.parameters, names.weights[layer], [&](const Encoding& encoding) {
      precisions.weights[layer] = weights_from(encoding, filters.count);
    });
  }
  std::vector<std::string> unused;
  for (const auto* table : {&encodings.activations, &encodings.parameters}) {
    for (const auto& [name, encoding] : *table) {
      if (!used.contains(name)) unused.push_back(name);
    }
  }
  return unused;
}

Encodings collect_encodings(const TensorNames& names, Assembler& assembler,
                            const Precisions& precisions) {
  const Encoding in_float{.bits = kFloatBits, .is_float = true};
  Encodings encodings;
  for (size_t site = 0; site < names.activations.size(); ++site) {
    Encoding encoding = in_float;
    if (const int bits = precisions.bits_of(assembler.sites(), site); bits != kFloatBits) {
      const Affine affine = assembler.affine(precisions, site);
      encoding = {.bits = bits, .scales = {affine.scale}, .zero_points = {affine.zero_point}};
    }
    for (const std::string& name : names.activations[site]) encodings.activations[name] = encoding;
  }
  for (size_t layer = 0; layer < names.weights.size(); ++layer) {
    if (names.weights[layer].empty()) continue;
    Encoding& encoding = encodings.parameters[names.weights[layer]] = in_float;
    if (const int bits = precisions.weights[layer].bits; bits != kFloatBits) {
      const Floats& scales = assembler.rounded(precisions, layer).scales;
      encoding = {bits, false, true, scales, Ints(scales.size(), int64_t{1} << (bits - 1))};
    }
  }
  return encodings;
}

}  // namespace edgewise::quant
