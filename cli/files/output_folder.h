#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/tensor.h"
#include "files/results_record.h"
#include "files/staged_files.h"

namespace edgewise::cli {

enum class TensorFormat : uint8_t { kRaw, kNpy };

/// A relative path that stays inside its folder, for the model's output number `position`.
///
/// An ordinary name is kept, and "/" in it makes subfolders, as in SNPE. Any other is shortened to
/// safe characters and ends in "~position", which no ordinary name does, so paths never collide.
std::filesystem::path tensor_file_name(std::string_view name, size_t position, TensorFormat format);

/// What a run is going to write.
struct ResultsPlan {
  /// The folders Result_0 and so on, and the outputs that each of them holds.
  size_t results = 1;
  std::vector<std::string> outputs;
  TensorFormat format = TensorFormat::kRaw;
  /// The names of the files beside those folders.
  std::vector<std::string> other_files;
};

/// Puts the files of one run in place of those of the run before, all of them or none. Until
/// commit() they wait in a hidden folder, and nothing is left behind if the writer is destroyed.
/// It replaces the files that it writes, and removes only those that an earlier run recorded.
class OutputFolder {
 public:
  /// Throws if something is in the way of `plan`, or would pass for one of its results.
  OutputFolder(std::filesystem::path root, ResultsPlan plan);

  /// The files that are there, and that commit() will replace or remove.
  const std::vector<std::filesystem::path>& affected_files() const { return affected_; }

  // Both return the path that the file will have.
  std::filesystem::path add(size_t result, const TensorView& output);
  std::filesystem::path add(const std::string& name, std::string_view text);

  /// Returns the Result_N folders that are not this run's, and stay because they are not ours.
  std::vector<std::filesystem::path> commit();

 private:
  void claim(const std::filesystem::path& file);
  void check_leftovers() const;
  std::vector<std::filesystem::path> other_result_folders() const;
  std::filesystem::path tensor_path(size_t position) const;
  std::filesystem::path stage(const std::filesystem::path& file, std::string_view header,
                              std::span<const std::byte> bytes);

  std::filesystem::path root_;
  ResultsPlan plan_;
  StagedFiles staged_;
  std::vector<std::filesystem::path> affected_;
  /// The earlier run's files that this one has no successor for.
  ResultsRecord stale_;
  ResultsRecord written_;
};

}  // namespace edgewise::cli
