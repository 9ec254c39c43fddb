// JSON for structs, and for files that name their format and version.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "formats/data/json_depth.h"

namespace edgewise {

using Json = nlohmann::ordered_json;

Json json_of(const auto& value) { return value; }
template <typename T>
Json json_of(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Lets a struct convert to Json, with the listed fields under their own names. For reading, it
/// also defines for_each_field(record, visit).
#define EDGEWISE_JSON_FIELDS(Type, ...)                                     \
  inline void to_json(Json& json, const Type& record) {                     \
    NLOHMANN_JSON_PASTE(EDGEWISE_WRITE_FIELD, __VA_ARGS__)                  \
  }                                                                         \
  void for_each_field(std::same_as<Type> auto& record, const auto& visit) { \
    NLOHMANN_JSON_PASTE(EDGEWISE_VISIT_FIELD, __VA_ARGS__)                  \
  }
#define EDGEWISE_WRITE_FIELD(name) json[#name] = json_of(record.name);
#define EDGEWISE_VISIT_FIELD(name) visit(#name, record.name);

/// The fields of the object `first`, and then those of `second`.
inline Json merged(Json first, const Json& second) {
  first.update(second);
  return first;
}

/// Names come from users' files, so bytes that are not UTF-8 are replaced.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

struct JsonFormat {
  std::string_view name;
  int64_t version;

  Json document(const Json& fields) const {
    return merged({{"format", name}, {"version", version}}, fields);
  }

  /// Throws unless `text` is such a document.
  Json parse(std::string_view text) const {
    check_json_depth(text);
    Json json = Json::parse(text, nullptr, false);
    require(!json.is_discarded(), "it is damaged or truncated, and not valid JSON");
    require(json.is_object() && json["format"] == name, "its \"format\" is not \"{}\"", name);
    require(json["version"] == version,
            "it has format version {}, and this release reads version {}", json["version"].dump(),
            version);
    return json;
  }
};

}  // namespace edgewise
