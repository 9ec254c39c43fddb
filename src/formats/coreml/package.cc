#include "formats/coreml/package.h"

#include <cerrno>

#include "base/file.h"
#include "base/platform/files.h"

namespace edgewise::coreml {
namespace {

namespace fs = std::filesystem;

// The identifiers need only differ within a package. Fixed ones make an export reproducible.
constexpr std::string_view kManifest = R"({
    "fileFormatVersion": "1.0.0",
    "itemInfoEntries": {
        "3F1C7A52-9E04-4B6D-8A21-5D0E6C94B7A1": {
            "author": "com.apple.CoreML",
            "description": "CoreML Model Specification",
            "name": "model.mlmodel",
            "path": "com.apple.CoreML/model.mlmodel"
        },
        "B84E20D6-71C3-4F58-9D3A-C27F15A8E602": {
            "author": "com.apple.CoreML",
            "description": "CoreML Model Weights",
            "name": "weights",
            "path": "com.apple.CoreML/weights"
        }
    },
    "rootModelIdentifier": "3F1C7A52-9E04-4B6D-8A21-5D0E6C94B7A1"
}
)";

/// What a package holds. A folder comes after its contents.
constexpr std::string_view kContents[] = {"Data/com.apple.CoreML/weights/weight.bin",
                                          "Data/com.apple.CoreML/weights",
                                          "Data/com.apple.CoreML/model.mlmodel",
                                          "Data/com.apple.CoreML",
                                          "Data",
                                          "Manifest.json",
                                          "."};

/// Not hidden, so that the user sees what a kill has left.
constexpr std::string_view kWorkspacePrefix = "edgewise-unfinished-";
constexpr size_t kRandomLetters = 6;

/// Whether nothing would be lost with `path` but the files of a package.
bool is_replaceable(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(path, error))) return true;
  if (fs::is_directory(path, error) && fs::is_empty(path, error)) return true;
  if (!fs::is_regular_file(path / "Manifest.json", error) ||
      !fs::is_regular_file(path / "Data/com.apple.CoreML/model.mlmodel", error)) {
    return false;
  }
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().lexically_relative(path).generic_string();
    if (std::ranges::find(kContents, name) == std::end(kContents) &&
        entry->path().filename() != ".DS_Store") {
      return false;
    }
  }
  return !error;
}

void require_replaceable(const fs::path& path) {
  require<InputError>(is_replaceable(path),
                      "{}: it exists, and is not just a Core ML package; name another output",
                      path.string());
}

void remove_workspace(const fs::path& workspace) {
  std::error_code error, ignored;
  for (fs::recursive_directory_iterator entry(workspace, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!fs::is_directory(entry->symlink_status(ignored))) continue;
    fs::permissions(*entry, fs::perms::owner_all, fs::perm_options::add, ignored);
  }
  fs::remove_all(workspace, ignored);
}

void remove_abandoned_workspaces(const fs::path& folder) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    // "new" is made under the lock. With "old", the workspace may have a package's only copy.
    if (!name.starts_with(kWorkspacePrefix) ||
        name.size() != kWorkspacePrefix.size() + kRandomLetters ||
        !fs::exists(entry->path() / "new", ignored) || fs::exists(entry->path() / "old", ignored)) {
      continue;
    }
    if (!entry->is_symlink(ignored) && FolderLock(*entry).is_held()) remove_workspace(*entry);
  }
}

}  // namespace

StagedPackage::StagedPackage(const fs::path& path)
    : path_(path.has_filename() ? path : path.parent_path()) {
  require<InputError>(path_.has_filename() && path_.filename() != "." && path_.filename() != "..",
                      "'{}' cannot be a Core ML package; name one, such as model.mlpackage",
                      path.string());
  require_replaceable(path_);
  std::error_code error;
  // Write through a link, instead of replacing it.
  if (fs::is_symlink(path_, error)) path_ = fs::canonical(path_, error);
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  remove_abandoned_workspaces(folder);
  const auto workspace = platform::create_private_folder(folder / kWorkspacePrefix);
  if (!workspace) check({errno, std::generic_category()});
  workspace_ = *workspace;
  lock_.emplace(workspace_);
}

StagedPackage::~StagedPackage() {
  lock_.reset();
  remove_workspace(workspace_);
}

void StagedPackage::write(const Program& program) {
  const fs::path data = workspace_ / "new/Data/com.apple.CoreML";
  std::error_code error;
  fs::create_directories(data / "weights", error);
  check(error);
  in_context(path_.string(), [&] {
    AtomicFile weights(data / "weights/weight.bin");
    write_file(data / "model.mlmodel", write_model(program, weights));
    weights.commit();
    write_file(workspace_ / "new/Manifest.json", kManifest);
    require(!HeldSignals::is_one_waiting(), "the export was interrupted");
  });
}

void StagedPackage::commit() {
  require_replaceable(path_);
  const fs::path fresh = workspace_ / "new", old = workspace_ / "old";
  for (const std::string_view part : kContents) inherit_permissions(fresh / part, path_ / part);
  if (platform::exchange(fresh, path_)) return;
  std::error_code error, ignored;
  fs::rename(path_, old, error);
  if (error != std::errc::no_such_file_or_directory) check(error);
  fs::rename(fresh, path_, error);
  if (error) fs::rename(old, path_, ignored);
  check(error);
}

void StagedPackage::check(const std::error_code& error) const {
  if (error) fail_to_write(path_, "package", error.default_error_condition().value());
}

}  // namespace edgewise::coreml
