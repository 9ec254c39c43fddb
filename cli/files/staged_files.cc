#include "files/staged_files.h"

#include <system_error>

#include "files/errors.h"

namespace edgewise::cli {

namespace fs = std::filesystem;

namespace {

bool remove_empty_folder(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(folder, ignored)) && fs::remove(folder, ignored);
}

}  // namespace

// It delegates so that the destructor cleans up if it throws.
StagedFiles::StagedFiles(const fs::path& root) : StagedFiles() {
  root_ = root;
  create_folders(root);
  // Some file systems have no locks, which is no reason to stop.
  require(!lock_.emplace(root).is_held_by_another(),
          "{}: another run is writing to this folder; wait for it, or name another", root.string());
  staging_ = root / kStagingFolderName;
  std::error_code error;
  fs::remove_all(staging_, error);
  if (!error) fs::create_directory(staging_, error);
  require(!error, "{}: cannot write to the folder: {}", root.string(), error.message());
}

StagedFiles::~StagedFiles() {
  std::error_code ignored;
  // Earlier files that could not be put back are still in there.
  if (!staging_.empty() && moves_.empty()) fs::remove_all(staging_, ignored);
  lock_.reset();
  for (; !created_.empty(); created_.pop_back()) remove_empty_folder(created_.back());
}

fs::path StagedFiles::add(const fs::path& file, std::string_view header,
                          std::span<const std::byte> bytes) {
  fs::path path = waiting(files_.size());
  in_context((root_ / file).string(), [&] {
    AtomicFile writer(path);
    writer.write(header);
    writer.write(bytes);
    writer.commit();
  });
  files_.push_back(file);
  return path;
}

void StagedFiles::commit(std::span<const fs::path> obsolete) {
  try {
    swap_files(obsolete);
  } catch (...) {
    for (; !moves_.empty(); moves_.pop_back()) {
      fs::rename(moves_.back().second, moves_.back().first);
    }
    throw;
  }
  moves_.clear();
  created_.clear();
  for (const fs::path& file : obsolete) {
    fs::path folder = file.parent_path();
    while (!folder.empty() && remove_empty_folder(root_ / folder)) folder = folder.parent_path();
  }
}

void StagedFiles::swap_files(std::span<const fs::path> obsolete) {
  const auto take_away = [&](const fs::path& file) {
    move(root_ / file, waiting(files_.size() + moves_.size()));
  };
  for (const fs::path& file : obsolete) take_away(file);
  for (size_t i = 0; i < files_.size(); ++i) {
    std::error_code ignored;
    if (!is_regular_file(symlink_status(root_ / files_[i], ignored))) continue;
    inherit_permissions(waiting(i), root_ / files_[i]);
    take_away(files_[i]);
  }
  for (size_t i = files_.size(); i-- > 0;) {
    create_folders((root_ / files_[i]).parent_path());
    move(waiting(i), root_ / files_[i]);
  }
}

void StagedFiles::move(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  require<Error>(!error, "cannot move {} to {}: {}", from.string(), to.string(), error.message());
  moves_.emplace_back(from, to);
}

fs::path StagedFiles::waiting(size_t index) const {
  return staging_ / fmt::format("{}.tmp", index);
}

void StagedFiles::create_folders(const fs::path& folder) {
  fs::path partial;
  for (const fs::path& part : folder) {
    partial /= part;
    std::error_code error;
    if (fs::create_directory(partial, error)) created_.push_back(partial);
    require(!error, "{}: cannot create the folder: {}", partial.string(), error.message());
  }
}

}  // namespace edgewise::cli
