#include "console.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "report/text.h"

namespace edgewise::cli {
namespace {

std::string dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

void notice(std::string_view text) {
  fmt::print(stderr, "edgewise: notice: {}\n", without_controls(text));
}

void print_json(const Json& json) { fmt::print("{}\n", dump(json)); }

std::string printable(std::string_view name) { return without_controls(name); }

}  // namespace edgewise::cli
