#include <cmath>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "formats/encodings/encodings.h"

namespace edgewise {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson channels_of(const Encoding& encoding) {
  OrderedJson channels = OrderedJson::array();
  if (encoding.is_float) channels.push_back({{"bitwidth", encoding.bits}, {"dtype", "float"}});
  const double highest = std::ldexp(1, encoding.bits) - 1;
  for (size_t i = 0; i < encoding.scales.size(); ++i) {
    const double scale = encoding.scales[i];
    const int64_t offset = -encoding.zero_points[i];
    channels.push_back({{"bitwidth", encoding.bits},
                        {"dtype", "int"},
                        {"is_symmetric", encoding.is_symmetric ? "True" : "False"},
                        {"min", scale * static_cast<double>(offset)},
                        {"max", scale * (highest + static_cast<double>(offset))},
                        {"scale", scale},
                        {"offset", offset}});
  }
  return channels;
}

OrderedJson table_of(const decltype(Encodings::activations)& encodings) {
  OrderedJson table = OrderedJson::object();
  for (const auto& [name, encoding] : encodings) table[name] = channels_of(encoding);
  return table;
}

}  // namespace

void write_encodings(const std::filesystem::path& path, const Encodings& encodings) {
  const OrderedJson document = {{"version", "0.6.1"},
                                {"activation_encodings", table_of(encodings.activations)},
                                {"param_encodings", table_of(encodings.parameters)}};
  write_file(path, document.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n');
}

}  // namespace edgewise
