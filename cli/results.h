#pragma once

#include <optional>

#include "console.h"
#include "run.h"
#include "stop_guard.h"

namespace edgewise::cli {

/// What `run` writes to its output folder. It appears at commit(), whole, and neither an error nor
/// Ctrl-C before then changes the folder.
class Results {
 public:
  /// For `count` results that each hold `outputs`. Throws if they would take the place of one of
  /// `inputs`, of another file that the command reads, or of another program's profile.json.
  Results(const RunCommand& command, size_t count, std::vector<std::string> outputs,
          std::span<const std::filesystem::path> inputs);
  ~Results();

  /// Returns the path that the file will have.
  std::string add(size_t result, const TensorView& output);

  struct Profile {
    std::string file;
    /// For the terminal.
    std::string summary;
  };
  /// Adds the session's profile, if the command asks for one, and puts everything in place.
  Profile commit(const Session& session);

 private:
  bool has_profile_;
  std::filesystem::path profile_;
  std::optional<OutputFolder> folder_;
  StopGuard guard_{[this] { folder_.reset(); }};
};

}  // namespace edgewise::cli
