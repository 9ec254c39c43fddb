#include "profile_file.h"

#include "base/error.h"
#include "base/file.h"
#include "formats/timings/profile_json.h"
#include "report/profile_report.h"
#include "report/text.h"

namespace edgewise::cli {

std::string save_profile(const Session& session, const std::filesystem::path& file) {
  const std::string json = session.profile_json();
  write_file(file, json);
  return profile_summary(json, file);
}

std::string profile_summary(std::string_view json, const std::filesystem::path& file) {
  return fmt::format("\n{}\nfor every step: edgewise report {}\n",
                     report_summary(parse_profile(json)), without_controls(file.string()));
}

}  // namespace edgewise::cli
