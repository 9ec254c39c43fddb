#include "files/results_record.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <fstream>

#include "edgewise/file.h"
#include "files/errors.h"

namespace edgewise::cli {
namespace {

constexpr std::string_view kRecordHeading = "edgewise-results 1";
constexpr std::string_view kResultPrefix = "Result_";

}  // namespace

std::string encode_results_record(const ResultsRecord& record) {
  std::string text = fmt::format("{}\n", kRecordHeading);
  for (const auto& [file, sum] : record) text += fmt::format("{:016x} {}\n", sum, file.string());
  return text;
}

ResultsRecord read_results_record(const std::filesystem::path& folder) {
  std::ifstream text(folder / kResultsRecordName);
  std::string line;
  ResultsRecord record;
  if (!std::getline(text, line) || line != kRecordHeading) return record;
  for (uint64_t sum = 0; std::getline(text >> std::hex >> sum >> std::ws, line);) {
    const std::filesystem::path file = line;
    if (file.is_relative() && std::count(file.begin(), file.end(), "..") == 0) record[file] = sum;
  }
  return record;
}

uint64_t file_checksum(const std::filesystem::path& file) {
  const Bytes bytes = in_context(file.string(), [&] { return read_file(file); });
  return XXH3_64bits(bytes.data.get(), bytes.size);
}

bool has_checksum(const std::filesystem::path& file, uint64_t expected) {
  std::error_code ignored;
  return is_regular_file(symlink_status(file, ignored)) && file_checksum(file) == expected;
}

std::string result_folder_name(size_t result) { return fmt::format("{}{}", kResultPrefix, result); }

bool is_result_folder_name(std::string_view name) {
  return name.starts_with(kResultPrefix) && name.size() > kResultPrefix.size() &&
         name.find_first_not_of("0123456789", kResultPrefix.size()) == std::string_view::npos;
}

}  // namespace edgewise::cli
