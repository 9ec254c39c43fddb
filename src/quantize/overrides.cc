#include "quantize/overrides.h"

#include <nlohmann/json.hpp>

#include "base/file.h"

namespace edgewise::quant {
namespace {

/// Removes the first of `choices` that `text` starts with.
std::optional<int> take_bits(std::string_view& text, char letter, std::array<int, 3> choices) {
  for (const int bits : choices) {
    const std::string word = fmt::format("{}{}", letter, bits);
    if (!text.starts_with(word)) continue;
    text.remove_prefix(word.size());
    return bits;
  }
  return std::nullopt;
}

Override parse(const std::string& pattern, const nlohmann::ordered_json& value) {
  const std::string name = value.is_string() ? value.get<std::string>() : "";
  if (name == "float") return {pattern, kFloatBits, kFloatBits};
  std::string_view rest = name;
  Override result{pattern, take_bits(rest, 'a', {8, 16, kFloatBits}),
                  take_bits(rest, 'w', {4, 8, kFloatBits})};
  require(!name.empty() && rest.empty(),
          R"('{}' is set to {}; use "float", or bits such as "a8w8", "a16w8", "a16" or "w4")",
          pattern, value.dump());
  return result;
}

bool matches(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return name.ends_with(pattern);
}

bool matches(std::string_view pattern, const Graph& graph, NodeId node) {
  return matches(pattern, name_of(graph, node)) ||
         std::ranges::any_of(graph.nodes[node].sources,
                             [&](const std::string& name) { return matches(pattern, name); });
}

}  // namespace

std::vector<Override> read_overrides(const std::filesystem::path& path) {
  return in_context(path.string(), [&] {
    const Bytes file = read_file(path);
    const auto json = nlohmann::ordered_json::parse(file.text(), nullptr, false);
    require(json.is_object(), R"(it is not a JSON object such as {{"head": "float"}})");
    std::vector<Override> overrides;
    for (const auto& [pattern, value] : json.items()) overrides.push_back(parse(pattern, value));
    return overrides;
  });
}

void apply_overrides(std::span<const Override> overrides, const Graph& graph, const Sites& sites,
                     Precisions& precisions) {
  std::map<size_t, int> input_bits;  // By layer.
  for (const Override& each : overrides) {
    bool is_used = false;
    for (size_t layer = 0; layer < sites.layers.size(); ++layer) {
      if (!matches(each.pattern, graph, sites.layers[layer].node)) continue;
      is_used = true;
      if (each.activation_bits) input_bits[layer] = *each.activation_bits;
      if (each.weight_bits) precisions.weights[layer] = {*each.weight_bits, true};
    }
    require(is_used, "the override '{}' matches no layer; layers have names such as '{}'",
            each.pattern, name_of(graph, sites.layers[0].node));
  }
  std::map<size_t, int> site_bits;
  for (const auto& [layer, bits] : input_bits) {
    int& most = site_bits[sites.layers[layer].input];
    most = std::max(most, bits);
  }
  for (const auto& [site, bits] : site_bits) precisions.activations[site] = {bits, true};
}

std::string precision_name(int activation_bits, int weight_bits) {
  if (activation_bits == kFloatBits && weight_bits == kFloatBits) return "float";
  return fmt::format("a{}w{}", activation_bits, weight_bits);
}

}  // namespace edgewise::quant
