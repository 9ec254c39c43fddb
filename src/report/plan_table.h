#pragma once

#include <string>
#include <string_view>

namespace edgewise {

/// What Session::plan_json() returns, for people: the inputs and outputs, a row for each step, and
/// the totals. Throws Error if the text is not such a plan.
std::string plan_table(std::string_view plan_json);

}  // namespace edgewise
