#pragma once

#include <nlohmann/json.hpp>

#include "program/program.h"

namespace edgewise {

using Json = nlohmann::ordered_json;

/// What `inspect --json` prints. `scratch_bytes` is the kernels' working memory for each thread.
Json plan_to_json(const Program& program, int64_t scratch_bytes);

/// Names come from users' files, so bytes that are not UTF-8 are replaced.
std::string dump(const Json& json);

}  // namespace edgewise
