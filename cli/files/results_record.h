// A run leaves a record of its files in its output folder, so that they can be told from a user's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace edgewise::cli {

inline constexpr std::string_view kResultsRecordName = ".edgewise-results";

/// The checksum of each file, by its path within the folder.
using ResultsRecord = std::map<std::filesystem::path, uint64_t>;

std::string encode_results_record(const ResultsRecord& record);
/// Empty if `folder` has none. What cannot be understood is left out, so it counts as a user's.
ResultsRecord read_results_record(const std::filesystem::path& folder);

uint64_t file_checksum(const std::filesystem::path& file);
/// Whether `file` is still as it was written.
bool has_checksum(const std::filesystem::path& file, uint64_t expected);

/// "Result_3".
std::string result_folder_name(size_t result);
bool is_result_folder_name(std::string_view name);

}  // namespace edgewise::cli
