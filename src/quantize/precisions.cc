#include "quantize/precisions.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "formats/data/json_depth.h"

namespace edgewise::quant {
namespace {

Override parse_override(const std::string& pattern, const nlohmann::ordered_json& value) {
  using Bits = std::optional<int>;
  const auto word = [](char letter, Bits bits) {
    return bits ? letter + std::to_string(*bits) : "";
  };
  if (value == "float") return {pattern, kFloatBits, kFloatBits};
  for (const Bits a : std::initializer_list<Bits>{{}, 8, 16, kFloatBits}) {
    for (const Bits w : std::initializer_list<Bits>{{}, 4, 8, kFloatBits}) {
      if ((a || w) && value == word('a', a) + word('w', w)) return {pattern, a, w};
    }
  }
  fail(R"('{}' is set to {}; use "float", or bits such as "a8w8", "a16w8", "a16" or "w4")", pattern,
       value.dump());
}

/// Only * is special in `pattern`.
bool matches(std::string_view pattern, std::string_view name) {
  const size_t first = pattern.find('*'), last = pattern.rfind('*');
  if (first == pattern.npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, first))) return false;
  name.remove_prefix(first);
  for (size_t star = first; star < last; star = pattern.find('*', star + 1)) {
    const std::string_view part = pattern.substr(star + 1, pattern.find('*', star + 1) - star - 1);
    const size_t at = name.find(part);
    if (at == name.npos) return false;
    name.remove_prefix(at + part.size());
  }
  return name.ends_with(pattern.substr(last + 1));
}

}  // namespace

int Precisions::bits_at(size_t point) const {
  const QdqPoint& where = placement->points[point];
  const std::optional<size_t> next = where.next ? where.next : where.previous;
  const Precision& own = activations[point];
  return next && !own.is_fixed ? std::max(own.bits, bits_at(*next)) : own.bits;
}

int64_t Precisions::int8_macs() const {
  int64_t macs = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Layer& layer = placement->layers[i];
    if (activations[layer.input].bits == 8 && weights[i].bits <= 8) macs += layer.macs;
  }
  return macs;
}

std::vector<Override> read_overrides(const std::filesystem::path& path) {
  return in_context<InputError>(path.string(), [&] {
    const Bytes file = read_file(path);
    check_json_depth(file.text());
    const auto json = nlohmann::ordered_json::parse(file.text(), nullptr, false);
    require(json.is_object(), R"(it is not a JSON object such as {{"head": "float"}})");
    std::vector<Override> overrides;
    for (const auto& [pattern, value] : json.items())
      overrides.push_back(parse_override(pattern, value));
    return overrides;
  });
}

void apply_overrides(std::span<const Override> overrides, Precisions& precisions) {
  const std::vector<Layer>& layers = precisions.placement->layers;
  std::map<size_t, int> input_bits;  // By layer.
  for (const Override& each : overrides) {
    const auto is_match = [&](const std::string& name) { return matches(each.pattern, name); };
    bool is_used = false;
    for (size_t i = 0; i < layers.size(); ++i) {
      if (!is_match(layers[i].name) && std::ranges::none_of(layers[i].node.sources, is_match))
        continue;
      is_used = true;
      if (each.activation_bits) input_bits[i] = *each.activation_bits;
      if (each.weight_bits) precisions.weights[i] = {*each.weight_bits, true};
    }
    require<InputError>(is_used,
                        "the override '{}' matches no layer; layers have names such as '{}'",
                        each.pattern, layers[0].name);
  }
  std::map<size_t, int> point_bits;
  for (const auto& [layer, bits] : input_bits) {
    int& most = point_bits[layers[layer].input];
    most = std::max(most, bits);
    precisions.activations[layers[layer].input] = {most, true};
  }
}

std::string precision_name(int activation_bits, int weight_bits) {
  if (activation_bits == kFloatBits && weight_bits == kFloatBits) return "float";
  return fmt::format("a{}w{}", activation_bits, weight_bits);
}

}  // namespace edgewise::quant
