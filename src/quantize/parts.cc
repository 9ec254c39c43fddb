#include "quantize/parts.h"

#include "ops/convolution.h"

namespace edgewise::quant {

Precisions Part::alone(const Sites& sites, const Precisions& precisions) const {
  Precisions result(sites, kFloatBits, kFloatBits);
  if (is_site) {
    result.activations[index] = precisions.activations[index];
    result.activations[index].is_fixed = true;
  } else {
    result.weights[index] = precisions.weights[index];
  }
  return result;
}

int64_t Part::elements(const Graph& graph, const Sites& sites) const {
  const ValueId value = is_site ? sites.sites[index].value
                                : graph.nodes[sites.layers[index].node].inputs[weighted::kWeights];
  return graph.type(value).count();
}

std::string Part::name(const Graph& graph, const Sites& sites) const {
  const auto layer = [&](size_t i) { return name_of(graph, sites.layers[i].node); };
  if (!is_site) return fmt::format("the weights of layer '{}'", layer(index));
  const Site& site = sites.sites[index];
  if (!site.layers.empty()) return fmt::format("the input of layer '{}'", layer(site.layers[0]));
  return fmt::format("the result of '{}'", name_of(graph, graph.values[site.value].producer));
}

std::vector<Part> parts_where(const Sites& sites,
                              const std::function<bool(const Part&)>& is_wanted) {
  std::vector<Part> parts;
  parts.reserve(sites.sites.size() + sites.layers.size());
  for (size_t i = 0; i < sites.sites.size(); ++i) parts.push_back({true, i});
  for (size_t i = 0; i < sites.layers.size(); ++i) parts.push_back({false, i});
  std::erase_if(parts, std::not_fn(is_wanted));
  return parts;
}

}  // namespace edgewise::quant
