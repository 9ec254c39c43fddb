#include "profile_file.h"

#include "base/error.h"
#include "base/file.h"
#include "formats/timings/profile_json.h"
#include "report/profile_report.h"
#include "report/text.h"

namespace edgewise::cli {

void refuse_to_replace(const std::filesystem::path& input, const std::filesystem::path& output) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(input, ignored);
  require(
      !std::filesystem::equivalent(is_folder ? input / kProfileFileName : input, output, ignored),
      "{}: that file is being read; name another to write", output.string());
}

std::string save_profile(const Session& session, const std::filesystem::path& file) {
  const std::string json = session.profile_json();
  write_file(file, json);
  return fmt::format("\n{}\nfor every step: edgewise report {}\n",
                     report_summary(parse_profile(json)), without_controls(file.string()));
}

}  // namespace edgewise::cli
