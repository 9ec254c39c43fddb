#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace edgewise {

enum class FileFormat : uint8_t { kContainer, kOnnx, kCoreMl, kJson, kCsv, kHtml };

/// Keeps a command from destroying what it reads. Tell it the command's inputs and outputs before
/// the work starts, in any order. It throws as soon as an output is an input, is a folder that
/// holds one, is a loaded library such as a plug-in, or is another output.
///
/// Files are compared by identity, so links and other paths to them count. They need not exist yet.
/// An empty path stands for no file.
class FileGuard {
 public:
  /// `role` completes "it is ...", as "one of the samples" does.
  void reads(const std::filesystem::path& path, std::string_view role);
  /// A model, and the files of its external data.
  void reads_model(const std::filesystem::path& path,
                   std::span<const std::filesystem::path> weights = {});

  /// A file or a folder that is created, replaced or deleted.
  void writes(const std::filesystem::path& path);
  /// The same for one that the user named, whose name must not say another format.
  void writes(const std::filesystem::path& path, FileFormat format);
  /// As writes(), but against the inputs so far and no other output. It suits the files of an
  /// earlier run, which may well be hard links to each other.
  void check_replaceable(const std::filesystem::path& path) const;

 private:
  /// A file; or for one that does not exist, the nearest folder that does and the way from there.
  struct Identity {
    uint64_t device = 0;
    uint64_t inode = 0;
    std::string rest;

    auto operator<=>(const Identity&) const = default;
  };
  static Identity identity_of(const std::filesystem::path& resolved);
  static bool is_loaded_library(const Identity& identity);

  /// The inputs and the folders above them, each with the reason to spare it.
  std::map<Identity, std::string> inputs_;
  std::map<Identity, std::filesystem::path> outputs_;
};

/// The files of a model's external data, or all that are read of a language model's folder, by
/// absolute paths. Errors name the model.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& path);

}  // namespace edgewise
#pragma GCC visibility pop
