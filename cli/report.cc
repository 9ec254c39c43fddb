#include "edgewise/report.h"

#include <list>

#include "edgewise/file_guard.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct ReportCommand {
  std::string results;
  std::string csv;
  std::string trace;
  std::string html;
  bool json = false;
};

void define(CLI::App& app, ReportCommand& command) {
  app.description("Show where the time of a profile went");
  app.footer(R"(Examples:
  edgewise run model.ewm --input x.npy --output-dir out --profile
  edgewise report out --html report.html
  edgewise report qnn_profiling.csv)");
  app.add_option("RESULTS", command.results,
                 "A profile or its folder, or a device's figures (QNN, ExecuTorch)")
      ->type_name("PATH")
      ->required();
  app.add_option("--csv", command.csv, "Also write a row for each step")->type_name("FILE");
  app.add_option("--trace", command.trace, "Also write a trace for Perfetto or Chrome")
      ->type_name("FILE");
  app.add_option("--html", command.html,
                 "Also write a page with a timeline, roofline and memory map")
      ->type_name("FILE");
}

void report_device(const ReportCommand& command) {
  if (!command.csv.empty() || !command.trace.empty() || !command.html.empty()) {
    throw UsageError("--csv, --trace and --html need a profile of Edgewise's own; try --json");
  }
  fmt::print("{}", command.json ? device_profile_json(command.results)
                                : device_profile_table(command.results));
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
  write(command.csv, profile_csv);
  write(command.trace, profile_trace);
  write(command.html, profile_page);
  for (AtomicFile& file : files) file.commit();

  fmt::print("{}", command.json ? profile_report_json(profile) : profile_table(profile));
}

}  // namespace

CLI::App& add_report(CLI::App& parent) { return add_command<ReportCommand>(parent, "report"); }

}  // namespace edgewise::cli
