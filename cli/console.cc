#include "console.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "report/text.h"

namespace edgewise::cli {

void notice(std::string_view text) {
  fmt::print(stderr, "edgewise: notice: {}\n", without_controls(text));
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

}  // namespace edgewise::cli
