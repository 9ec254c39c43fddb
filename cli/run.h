#pragma once

#include "console.h"
#include "edgewise/interrupt.h"
#include "files/output_folder.h"
#include "inputs.h"
#include "model.h"

namespace edgewise::cli {

struct RunCommand {
  ModelFlags model;
  SessionOptions session;
  std::string device;
  InputFlags inputs;
  /// A list or a folder, in place of inputs.files.
  std::string input_list;
  std::string output_dir;
  TensorFormat output_format = TensorFormat::kRaw;
  std::string labels;
  std::optional<int> top_k;
  /// With session.profile. The default depends on how long a run takes.
  std::optional<int> runs;
  bool json = false;
};

/// What `run` writes to its output folder. It appears at commit(), whole. Until then, Ctrl-C and
/// other requests to stop end the work with Interrupted, and the process once the folder is clean.
class Results {
 public:
  /// For `count` results that each hold `outputs`. Throws if they would take the place of one of
  /// `inputs`, of another file that the command reads, or of another program's profile.json.
  Results(const RunCommand& command, size_t count, std::vector<std::string> outputs,
          std::span<const std::filesystem::path> inputs);

  /// Returns the path that the file will have.
  std::string add(size_t result, const TensorView& output);

  /// Adds the session's profile, if the command asks for one, and puts everything in place. The
  /// profile's file goes into `json`, and its summary is returned.
  std::string commit(HostedSession& session, Json& json);

 private:
  bool has_profile_;
  std::filesystem::path profile_;
  HeldSignals signals_;
  Interruptible interruptible_{HeldSignals::is_one_waiting};
  OutputFolder folder_;
};

/// An output as --json lists it.
Json output_json(const TensorView& output, const Json& file);

/// What the command does with an input list.
void run_input_list(const RunCommand& command);

}  // namespace edgewise::cli
