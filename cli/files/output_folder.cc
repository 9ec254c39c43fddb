#include "files/output_folder.h"

#include <algorithm>
#include <set>
#include <system_error>

#include "edgewise/tensor_data.h"
#include "files/errors.h"

namespace edgewise::cli {
namespace {

namespace fs = std::filesystem;

/// File systems allow 255 bytes, which must also hold the position and the extension.
constexpr size_t kMaxNameBytes = 200;

bool is_ordinary_folder(std::string_view name) {
  // A folder with an extension of ours could be in the way of another tensor's file.
  return !name.empty() && name != "." && name != ".." && !name.ends_with(".raw") &&
         !name.ends_with(".npy");
}

bool is_ordinary(std::string_view name) {
  const auto is_reserved = [](unsigned char c) { return c < ' ' || c == '\\' || c == '~'; };
  if (name.size() > kMaxNameBytes || std::any_of(name.begin(), name.end(), is_reserved)) {
    return false;
  }
  for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/')) {
    if (!is_ordinary_folder(name.substr(0, slash))) return false;
    name.remove_prefix(slash + 1);
  }
  return !name.empty() && !name.starts_with('.');  // It would be a hidden file.
}

std::string simplified(std::string_view name) {
  const auto is_unsafe = [](char c) {
    return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9');
  };
  std::string safe(name.substr(0, kMaxNameBytes));
  std::replace_if(safe.begin(), safe.end(), is_unsafe, '_');
  return safe;
}

}  // namespace

fs::path tensor_file_name(std::string_view name, size_t position, TensorFormat format) {
  const std::string_view extension = format == TensorFormat::kNpy ? "npy" : "raw";
  if (is_ordinary(name)) return fmt::format("{}.{}", name, extension);
  return fmt::format("{}~{}.{}", simplified(name), position, extension);
}

OutputFolder::OutputFolder(fs::path root, ResultsPlan plan)
    : root_(std::move(root)),
      plan_(std::move(plan)),
      staged_(root_),
      stale_(read_results_record(root_)) {
  claim(kResultsRecordName);
  for (const std::string& name : plan_.other_files) claim(name);
  for (size_t result = 0; result < plan_.results; ++result) {
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      claim(result_folder_name(result) / tensor_path(i));
    }
  }
  std::erase_if(
      stale_, [&](const auto& entry) { return !has_checksum(root_ / entry.first, entry.second); });
  for (const auto& [file, sum] : stale_) affected_.push_back(root_ / file);
  check_leftovers();
}

void OutputFolder::claim(const fs::path& file) {
  stale_.erase(file);
  const fs::path path = root_ / file;
  std::error_code error;
  const fs::file_status status = symlink_status(path, error);
  if (error == std::errc::no_such_file_or_directory) return;
  require(is_regular_file(status), "{}: cannot write the file: {}; name another --output-dir",
          path.string(), error ? error.message() : "a folder, a link or a special file is there");
  affected_.push_back(path);
}

void OutputFolder::check_leftovers() const {
  for (const fs::path& folder : other_result_folders()) {
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const fs::path file = folder.filename() / tensor_path(i);
      std::error_code ignored;
      require(stale_.contains(file) || !exists(root_ / file, ignored),
              "{}: it would pass for a result of this run, and Edgewise has no record of writing "
              "it; remove it, or name another --output-dir",
              (root_ / file).string());
    }
  }
}

std::vector<fs::path> OutputFolder::other_result_folders() const {
  std::set<std::string> own;
  for (size_t result = 0; result < plan_.results; ++result) own.insert(result_folder_name(result));
  std::vector<fs::path> others;
  for (const fs::directory_entry& entry : fs::directory_iterator(root_)) {
    const std::string name = entry.path().filename().string();
    if (is_result_folder_name(name) && !own.contains(name)) others.push_back(entry.path());
  }
  std::ranges::sort(others);
  return others;
}

fs::path OutputFolder::tensor_path(size_t position) const {
  return tensor_file_name(plan_.outputs.at(position), position, plan_.format);
}

fs::path OutputFolder::add(size_t result, const TensorView& output) {
  const size_t position = std::ranges::find(plan_.outputs, output.name) - plan_.outputs.begin();
  const fs::path file = result_folder_name(result) / tensor_path(position);
  const std::string header = in_context((root_ / file).string(), [&] {
    return plan_.format == TensorFormat::kNpy ? npy_header(output.dtype, output.shape) : "";
  });
  return stage(file, header, bytes_in(output));
}

fs::path OutputFolder::add(const std::string& name, std::string_view text) {
  return stage(name, text, {});
}

fs::path OutputFolder::stage(const fs::path& file, std::string_view header,
                             std::span<const std::byte> bytes) {
  written_[file] = file_checksum(staged_.add(file, header, bytes));
  return root_ / file;
}

std::vector<fs::path> OutputFolder::commit() {
  staged_.add(kResultsRecordName, encode_results_record(written_), {});
  std::vector<fs::path> obsolete;
  for (const auto& [file, sum] : stale_) {
    // A run can be long enough for someone to change one.
    if (has_checksum(root_ / file, sum)) obsolete.push_back(file);
  }
  staged_.commit(obsolete);
  return other_result_folders();
}

}  // namespace edgewise::cli
