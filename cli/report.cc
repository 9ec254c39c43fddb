#include <list>

#include "base/error.h"
#include "base/file.h"
#include "compiler/file_guard.h"
#include "formats/timings/device_profile.h"
#include "formats/timings/profile_json.h"
#include "report/device_report.h"
#include "report/profile_report.h"
#include "shared_flags.h"

namespace edgewise::cli {
namespace {

struct ReportCommand {
  std::string results;
  std::string csv;
  std::string trace;
  std::string html;
  bool json = false;
};

void define(Flags& flags, ReportCommand& command) {
  flags.describe("Show where the time of a profile went", R"(Examples:
  edgewise run model.ewm --input x.npy --output-dir out --profile
  edgewise report out --html report.html
  edgewise report qnn_profiling.csv)");
  flags
      .text("RESULTS", "PATH", "A profile or its folder, or a device's figures (QNN, ExecuTorch)",
            command.results)
      .required();
  flags.text("--csv", "FILE", "Also write a row for each step", command.csv);
  flags.text("--trace", "FILE", "Also write a trace for Perfetto or Chrome", command.trace);
  flags.text("--html", "FILE", "Also write a page with a timeline, roofline and memory map",
             command.html);
}

void report_device(const ReportCommand& command) {
  if (!command.csv.empty() || !command.trace.empty() || !command.html.empty()) {
    throw UsageError("--csv, --trace and --html need a profile of Edgewise's own; try --json");
  }
  const DeviceProfile profile = read_device_profile(command.results);
  fmt::print("{}", command.json ? device_report_json(profile) : device_report_table(profile));
}

void execute(const ReportCommand& command) {
  if (is_device_profile(command.results)) return report_device(command);
  FileGuard guard;
  guard.reads(profile_file(command.results), "the profile that is being read");
  guard.writes(command.csv, FileFormat::kCsv);
  guard.writes(command.trace, FileFormat::kJson);
  guard.writes(command.html, FileFormat::kHtml);
  const Profile profile = read_profile(command.results);

  std::list<AtomicFile> files;  // All are written before any is put in place.
  const auto write = [&](const std::string& path, std::string (*render)(const Profile&)) {
    if (!path.empty()) files.emplace_back(path).write(render(profile));
  };
  write(command.csv, report_csv);
  write(command.trace, report_trace);
  write(command.html, report_page);
  for (AtomicFile& file : files) file.commit();

  fmt::print("{}", command.json ? report_json(profile) : report_table(profile));
}

}  // namespace

std::function<void()> report_command(Flags& flags) { return make_command<ReportCommand>(flags); }

}  // namespace edgewise::cli
