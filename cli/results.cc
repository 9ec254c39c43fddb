#include "results.h"

#include "base/error.h"
#include "compiler/file_guard.h"
#include "formats/timings/profile_json.h"
#include "profile_file.h"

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
      profile_(fs::path(command.output_dir) / kProfileFileName) {
  ResultsPlan plan{count, std::move(outputs), command.output_format};
  if (has_profile_) plan.other_files.emplace_back(kProfileFileName);
  const auto lock = guard_.hold();
  folder_.emplace(command.output_dir, std::move(plan));
  const std::vector<fs::path>& affected = folder_->affected_files();
  if (!affected.empty()) spare_inputs(command, inputs, affected);
  if (has_profile_) spare_foreign_profile(profile_);
}

Results::~Results() {
  const auto lock = guard_.hold();
  folder_.reset();
}

std::string Results::add(size_t result, const TensorView& output) {
  const auto lock = guard_.hold();
  return folder_->add(result, output).string();
}

Results::Profile Results::commit(const Session& session) {
  Profile profile;
  if (has_profile_) {
    const std::string json = session.profile_json();
    const auto lock = guard_.hold();
    profile.file = folder_->add(std::string(kProfileFileName), json).string();
    profile.summary = profile_summary(json, profile.file);
  }
  const auto lock = guard_.hold();
  std::vector<fs::path> others = folder_->commit();
  folder_.reset();
  std::error_code ignored;
  if (!has_profile_ && exists(profile_, ignored)) others.push_back(profile_);
  for (const fs::path& other : others) {
    notice(fmt::format("{} is not of this run; it stays, as Edgewise has no record of writing it",
                       other.string()));
  }
  return profile;
}

}  // namespace edgewise::cli
