// What the JSON outputs of this folder share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "report/statistics.h"

namespace edgewise::report {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json json_of(const Summary& ms) {
  return {{"count", ms.count}, {"min", ms.min}, {"p10", ms.p10},  {"p50", ms.p50},
          {"p90", ms.p90},     {"max", ms.max}, {"mean", ms.mean}};
}

/// Names come from users' files, so bytes that are not UTF-8 are replaced.
inline std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace edgewise::report
