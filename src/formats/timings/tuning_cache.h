#pragma once

#include <map>
#include <string>
#include <string_view>

namespace edgewise {

/// What tuning has measured: for each model on each machine, numbers by name.
using TuningCache = std::map<std::string, std::map<std::string, double>>;

/// The text carries a checksum, so that a changed number is noticed.
std::string to_json(const TuningCache& cache);
/// Throws InputError if the text is damaged.
TuningCache parse_tuning_cache(std::string_view json);

}  // namespace edgewise
