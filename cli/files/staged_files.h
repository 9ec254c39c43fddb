#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "edgewise/file.h"
#include "edgewise/system.h"

namespace edgewise::cli {

/// The hidden folder in which they wait.
inline constexpr std::string_view kStagingFolderName = ".edgewise-staging.tmp";

/// Files that go into a folder together. Until commit() no earlier file is touched, and nothing is
/// left behind if the writer is destroyed. What a killed writer leaves, the next one removes.
class StagedFiles {
 public:
  /// Creates `root` if need be. Throws if another writer is at work there.
  explicit StagedFiles(const std::filesystem::path& root);
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  /// `file` is a path within the root. Returns where it waits.
  std::filesystem::path add(const std::filesystem::path& file, std::string_view header,
                            std::span<const std::byte> bytes);

  /// Takes away the `obsolete` files and those to be replaced, and only then puts the new ones in
  /// place, so the two sets are never there together. The last one added is the last to be taken
  /// away and the first to be put in place. A failure puts everything back.
  void commit(std::span<const std::filesystem::path> obsolete);

 private:
  StagedFiles() = default;
  void create_folders(const std::filesystem::path& folder);
  void swap_files(std::span<const std::filesystem::path> obsolete);
  void move(const std::filesystem::path& from, const std::filesystem::path& to);
  std::filesystem::path waiting(size_t index) const;

  std::filesystem::path root_;
  /// Empty unless it is this writer's to remove.
  std::filesystem::path staging_;
  std::optional<FolderLock> lock_;  ///< Of the root.
  std::vector<std::filesystem::path> files_;
  std::vector<std::filesystem::path> created_;  // Outermost first.
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> moves_;
};

}  // namespace edgewise::cli
