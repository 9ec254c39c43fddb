// Versions are told apart by their keys, since files that people write often name none.
#include "formats/encodings/encodings.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/file.h"
#include "formats/data/json_depth.h"
#include "formats/data/text_file.h"

namespace edgewise {
namespace {

using Json = nlohmann::json;
using Table = decltype(Encodings::activations);
using OrderedJson = nlohmann::ordered_json;

/// The member `key`, or null if there is none.
Json field(const Json& entry, const char* key) {
  return entry.is_object() ? entry.value(key, Json()) : Json();
}

/// A number, or a flat list of them.
std::vector<double> numbers(const Json& entry, const char* key) {
  const Json given = field(entry, key);
  require(!given.is_null(), "\"{}\" is missing", key);
  if (given.is_number()) return {given.get<double>()};
  require(
      given.is_array() && std::all_of(given.begin(), given.end(), std::mem_fn(&Json::is_number)),
      "\"{}\" must be a number or a list of numbers", key);
  require(!given.empty(), "\"{}\" is empty", key);
  return given.get<std::vector<double>>();
}

std::optional<double> number(const Json& entry, const char* key) {
  const Json value = field(entry, key);
  require(value.is_null() || value.is_number(), "\"{}\" must be a number", key);
  return value.is_null() ? std::nullopt : std::optional(value.get<double>());
}

/// A string or a Boolean, in lower case.
std::string word(const Json& entry, const char* key, const char* fallback) {
  const Json value = field(entry, key);
  if (value.is_null()) return fallback;
  require(value.is_string() || value.is_boolean(), "\"{}\" must be a string", key);
  return lower_case(value.is_string() ? value.get<std::string>() : value.dump());
}

bool choice(const Json& entry, const char* key, const char* fallback, const char* other) {
  const std::string text = word(entry, key, fallback);
  require(text == fallback || text == other, "\"{}\" must be {} or {}, not '{}'", key, fallback,
          other, text);
  return text == other;
}

int checked_bits(double bits) {
  require(bits >= 2 && bits <= 32 && bits == std::floor(bits), "it cannot have {} bits", bits);
  return static_cast<int>(bits);
}

double levels(const Encoding& encoding) { return std::ldexp(1, encoding.bits); }

void add_channel(Encoding& encoding, double scale, double zero_point) {
  require(std::isnormal(static_cast<float>(scale)) && scale > 0, "scale {} is out of range", scale);
  require(zero_point >= 0 && zero_point < levels(encoding) && zero_point == std::floor(zero_point),
          "its range does not hold zero exactly: the zero point is {}, in {} bits", zero_point,
          encoding.bits);
  encoding.scales.push_back(scale);
  encoding.zero_points.push_back(static_cast<int64_t>(zero_point));
}

void add_channels(Encoding& encoding, const std::vector<double>& scales,
                  const std::vector<double>& zero_points) {
  require(zero_points.size() == scales.size() || zero_points.size() == 1,
          "it has {} scales, but {} zero points", scales.size(), zero_points.size());
  for (size_t i = 0; i < scales.size(); ++i) {
    add_channel(encoding, scales[i], zero_points[i % zero_points.size()]);
  }
}

/// The kind of encoding that an entry of a version before 2.0 states.
Encoding stated_kind(const Json& entry, const char* bits_key, const char* symmetric_key) {
  require(entry.is_object(), "an encoding must be an object");
  const std::optional<double> bits = number(entry, bits_key);
  require(bits.has_value(), "\"{}\" is missing", bits_key);
  return {checked_bits(*bits), choice(entry, "dtype", "int", "float"),
          choice(entry, symmetric_key, "false", "true")};
}

/// An offset is minus the zero point, but some tools drop the sign, or count from the middle.
double zero_point_for(double offset, const Encoding& kind, std::optional<double> from_range) {
  const double middle = levels(kind) / 2;
  if (!from_range) return kind.is_symmetric && offset == 0 ? middle : std::abs(offset);
  for (const double candidate : {-offset, offset, middle - offset}) {
    const double slack = 1.5 + 1e-4 * std::abs(candidate);  // Ranges are often printed short.
    if (candidate >= 0 && std::abs(candidate - *from_range) <= slack) return candidate;
  }
  fail("offset {} does not agree with \"min\" and \"scale\", which give {}", offset,
       -std::round(*from_range));
}

void add_version_0_channel(Encoding& encoding, const Json& entry) {
  const std::optional<double> low = number(entry, "min"), high = number(entry, "max");
  const std::optional<double> scale = number(entry, "scale"), offset = number(entry, "offset");
  const double middle = levels(encoding) / 2;
  if (scale && offset) {
    require(*scale > 0, "scale {} is out of range", *scale);
    const auto from_range = low ? std::optional(-*low / *scale) : std::nullopt;
    return add_channel(encoding, *scale, zero_point_for(*offset, encoding, from_range));
  }
  require(low && high, R"(it needs "min" and "max", or "scale" and "offset")");
  require(*low <= *high, "its min, {}, is above its max, {}", *low, *high);
  const double below = std::max(-*low, 0.0), above = std::max(*high, 0.0);
  const double step =
      scale.value_or(below + above == 0      ? 1
                     : encoding.is_symmetric ? std::max(below / middle, above / (middle - 1))
                                             : (below + above) / (levels(encoding) - 1));
  add_channel(encoding, step, encoding.is_symmetric ? middle : std::round(below / step));
}

/// Up to 0.6.1: an entry for each channel.
Encoding read_version_0(const Json& given) {
  const Json channels = given.is_array() ? given : Json::array({given});
  require(!channels.empty(), "it has no encoding");
  const Encoding kind = stated_kind(channels[0], "bitwidth", "is_symmetric");
  Encoding encoding = kind;
  for (const Json& channel : channels) {
    require(stated_kind(channel, "bitwidth", "is_symmetric") == kind,
            "its channels differ in type");
    if (!kind.is_float) add_version_0_channel(encoding, channel);
  }
  return encoding;
}

Encoding read_version_1(const Json& entry) {
  Encoding encoding = stated_kind(entry, "bw", "is_sym");
  if (encoding.is_float) return encoding;
  std::vector<double> zero_points = numbers(entry, "offset");
  for (double& value : zero_points) value = std::abs(value);
  add_channels(encoding, numbers(entry, "scale"), zero_points);
  return encoding;
}

/// From 2.0.0 on: the operands of a QuantizeLinear.
Encoding read_version_2(const Json& entry) {
  const std::string type = word(entry, "output_dtype", "");
  if (type == "float16" || type == "bfloat16") return {16, true};
  if (type == "float32") return {32, true};
  const bool is_signed = type.starts_with("int");
  require(is_signed || type.starts_with("uint"), "type '{}' is not supported", type);
  Encoding encoding{checked_bits(std::strtod(type.c_str() + (is_signed ? 3 : 4), nullptr))};
  const double middle = levels(encoding) / 2;
  std::vector<double> zero_points = {0};
  if (!field(entry, "y_zero_point").is_null()) zero_points = numbers(entry, "y_zero_point");
  for (double& value : zero_points) value += is_signed ? middle : 0;
  encoding.is_symmetric = std::ranges::all_of(zero_points, [&](double z) { return z == middle; });
  add_channels(encoding, numbers(entry, "y_scale"), zero_points);
  return encoding;
}

Encoding read_named(const Json& entry) {
  require(number(entry, "block_size").value_or(0) == 0,
          "it has a scale for each block; export it with one for each channel");
  if (!field(entry, "zero_point_shift").is_null()) {
    require(std::ranges::all_of(numbers(entry, "zero_point_shift"), std::logical_not<>()),
            "a shifted zero point is not supported");
  }
  return entry.contains("output_dtype") ? read_version_2(entry) : read_version_1(entry);
}

Table read_table(const Json& document, const char* key) {
  const Json entries = field(document, key);
  require(entries.is_null() || entries.is_structured(), "\"{}\" must be an object or a list", key);
  Table table;
  for (const auto& entry : entries.items()) {
    const Json name = entries.is_object() ? Json(entry.key()) : field(entry.value(), "name");
    require(name.is_string(), R"(an entry of "{}" has no "name")", key);
    in_context(fmt::format("tensor '{}'", name.get<std::string>()), [&] {
      const Encoding encoding = (entries.is_object() ? read_version_0 : read_named)(entry.value());
      require(table.emplace(name.get<std::string>(), encoding).first->second == encoding,
              "it has two encodings");
    });
  }
  return table;
}

Json parse(const Bytes& file) {
  std::string text;
  for (const std::string& line : decode_lines(file.text())) text += line + '\n';
  check_json_depth(text);
  try {
    return Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    const auto end = text.begin() + std::min(error.byte - 1, text.size());
    fail("it is not valid JSON at line {}", 1 + std::count(text.begin(), end, '\n'));
  } catch (const Json::out_of_range&) {
    fail("it holds a number that is out of range");
  }
}

OrderedJson to_version_0(const Table& encodings) {
  OrderedJson table = OrderedJson::object();
  for (const auto& [name, encoding] : encodings) {
    OrderedJson& channels = table[name] = OrderedJson::array();
    if (encoding.is_float) channels.push_back({{"bitwidth", encoding.bits}, {"dtype", "float"}});
    for (size_t i = 0; i < encoding.scales.size(); ++i) {
      const double scale = encoding.scales[i];
      const int64_t offset = -encoding.zero_points[i];
      channels.push_back({{"bitwidth", encoding.bits},
                          {"dtype", "int"},
                          {"is_symmetric", encoding.is_symmetric ? "True" : "False"},
                          {"min", scale * static_cast<double>(offset)},
                          {"max", scale * (levels(encoding) - 1 + static_cast<double>(offset))},
                          {"scale", scale},
                          {"offset", offset}});
    }
  }
  return table;
}

}  // namespace

Encodings read_encodings(const std::filesystem::path& path) {
  return in_context<InputError>(path.string(), [&] {
    const Json document = parse(read_file(path));
    require(document.contains("activation_encodings") || document.contains("param_encodings") ||
                document.contains("encodings"),
            R"(it has no "activation_encodings", "param_encodings" or "encodings")");
    Encodings encodings{read_table(document, "activation_encodings"),
                        read_table(document, "param_encodings")};
    // One list for all tensors does not say which are parameters.
    for (const auto& [name, encoding] : read_table(document, "encodings")) {
      encodings.parameters.emplace(name, encoding);
      if (encoding.scales.size() <= 1) encodings.activations.emplace(name, encoding);
    }
    return encodings;
  });
}

void write_encodings(const std::filesystem::path& path, const Encodings& encodings) {
  const OrderedJson document = {{"version", "0.6.1"},
                                {"activation_encodings", to_version_0(encodings.activations)},
                                {"param_encodings", to_version_0(encodings.parameters)}};
  write_file(path, document.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n');
}

}  // namespace edgewise
