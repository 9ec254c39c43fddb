#include <list>

#include "base/error.h"
#include "base/file.h"
#include "commands.h"
#include "formats/timings/profile_json.h"
#include "profile_file.h"
#include "report/profile_report.h"

namespace edgewise::cli {

void execute(const ReportCommand& command) {
  const Profile profile = read_profile(command.results);

  std::list<AtomicFile> files;  // All are written before any is put in place.
  const auto write = [&](const std::string& path, std::string (*render)(const Profile&)) {
    if (path.empty()) return;
    refuse_to_replace(command.results, path);
    files.emplace_back(path).write(render(profile));
  };
  write(command.csv, report_csv);
  write(command.trace, report_trace);
  write(command.html, report_page);
  for (AtomicFile& file : files) file.commit();

  fmt::print("{}", command.json ? report_json(profile) : report_table(profile));
}

}  // namespace edgewise::cli
