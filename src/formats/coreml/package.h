#pragma once

#include <optional>

#include "edgewise/file.h"
#include "edgewise/interrupt.h"
#include "edgewise/system.h"
#include "formats/coreml/program.h"

namespace edgewise::coreml {

/// The bytes of model.mlmodel, for iOS 17 and macOS 14 or later. Large constants go to `weights`,
/// which is the empty file weights/weight.bin beside it.
std::string write_model(const Program& program, AtomicFile& weights);

/// Writes an .mlpackage, which is a folder, so that it appears whole or not at all. Until commit(),
/// `path` is untouched, and nothing is left behind if the writer is destroyed or the process is
/// asked to stop. What a killed process leaves, the next writer in that folder removes. Errors name
/// `path`.
class StagedPackage {
 public:
  /// Throws if there is something at `path` other than a package or an empty folder.
  explicit StagedPackage(const std::filesystem::path& path);
  StagedPackage(const StagedPackage&) = delete;
  StagedPackage& operator=(const StagedPackage&) = delete;
  ~StagedPackage();

  void write(const Program& program);
  /// The new package takes the permissions of the one that it replaces.
  void commit();

 private:
  void check(const std::error_code& error) const;

  HeldSignals signals_;
  std::filesystem::path path_;
  /// Beside `path_`. It holds the new package until commit(), and the old one afterwards.
  std::filesystem::path workspace_;
  /// Locks `workspace_`, which tells it from an abandoned one.
  std::optional<FolderLock> lock_;
};

}  // namespace edgewise::coreml
