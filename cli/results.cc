#include "edgewise/file_guard.h"
#include "edgewise/profile.h"
#include "files/errors.h"
#include "run.h"

namespace edgewise::cli {
namespace {

namespace fs = std::filesystem;

void spare_inputs(const RunCommand& command, std::span<const fs::path> inputs,
                  std::span<const fs::path> affected) {
  FileGuard files;
  files.reads_model(command.model.path, weight_files(command.model.path));
  files.reads(command.input_list, "the input list");
  files.reads(command.labels, "the file of labels");
  for (const fs::path& file : inputs) files.reads(file, "one of the inputs");
  for (const fs::path& file : affected) files.check_replaceable(file);
}

/// Other programs call their files profile.json too.
void spare_foreign_profile(const fs::path& file) {
  std::error_code ignored;
  if (!exists(file, ignored)) return;
  const ResultsRecord record = read_results_record(file.parent_path());
  const auto recorded = record.find(file.filename());
  if (recorded != record.end() && has_checksum(file, recorded->second)) return;
  try {
    read_profile(file);
  } catch (const Error&) {
    fail(
        "{}: the run's profile would replace it, and it is not a profile that Edgewise wrote; move "
        "it, or name another --output-dir",
        file.string());
  }
}

}  // namespace

Results::Results(const RunCommand& command, size_t count, std::vector<std::string> outputs,
                 std::span<const fs::path> inputs)
    : has_profile_(command.session.profile),
      profile_(fs::path(command.output_dir) / kProfileFileName),
      folder_(command.output_dir,
              {count, std::move(outputs), command.output_format,
               std::vector(has_profile_ ? 1 : 0, std::string(kProfileFileName))}) {
  const std::vector<fs::path>& affected = folder_.affected_files();
  if (!affected.empty()) spare_inputs(command, inputs, affected);
  if (has_profile_) spare_foreign_profile(profile_);
}

std::string Results::add(size_t result, const TensorView& output) {
  stop_if_interrupted();
  return folder_.add(result, output).string();
}

std::string Results::commit(HostedSession& session, Json& json) {
  std::string summary;
  if (has_profile_) {
    const std::string profile = session.profile_json();
    json["profile"] = folder_.add(std::string(kProfileFileName), profile).string();
    summary = profile_note(profile, profile_);
  }
  if (HeldSignals::is_one_waiting()) throw Interrupted();
  std::vector<fs::path> others = folder_.commit();
  std::error_code ignored;
  if (!has_profile_ && exists(profile_, ignored)) others.push_back(profile_);
  for (const fs::path& other : others) {
    notice(fmt::format("{} is not of this run; it stays, as Edgewise has no record of writing it",
                       other.string()));
  }
  return summary;
}

}  // namespace edgewise::cli
