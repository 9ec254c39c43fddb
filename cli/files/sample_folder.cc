#include <algorithm>
#include <array>
#include <deque>
#include <fstream>
#include <set>

#include "edgewise/tensor_data.h"
#include "files/errors.h"
#include "files/input_list.h"
#include "files/results_record.h"
#include "files/staged_files.h"
#include "files/text.h"
#include "image_file.h"

namespace edgewise::cli {
namespace {

namespace fs = std::filesystem;

/// One that is named like a sample is one, so that reading it reports any damage.
bool is_sample(const fs::path& path) {
  constexpr std::array kExtensions = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".npy", ".raw"};
  const std::string extension = lower_case(path.extension().string());
  if (std::ranges::count(kExtensions, extension) > 0) return true;
  if (extension == ".bin") return false;  // It would be read as raw data, however it starts.
  std::string start(8, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return is_image(start) || is_npy(start);
}

/// What programs keep in a folder for themselves.
bool is_bookkeeping(const std::string& name) {
  return name == kResultsRecordName || name == kStagingFolderName || name == ".DS_Store" ||
         name.starts_with("._");
}

class FolderWalk {
 public:
  FolderWalk(const fs::path& top, const fs::path& output_folder)
      : top_(top), output_folder_(output_folder) {
    // A link to a folder above leads back here too.
    for (fs::path above = canonical(top); seen_.insert(above).second;) above = above.parent_path();
    list(top);
    // Links come last, so that a folder goes by its own name where it can.
    for (; !links_.empty(); links_.pop_front()) enter(links_.front());
  }

  InputList finish() && {
    if (samples_.empty()) samples_.swap(results_);
    for (const fs::path& file : results_) leave_out(file, "results of an earlier run");
    std::ranges::sort(samples_);
    InputList folder;
    for (fs::path& file : samples_) folder.entries.push_back({"", {std::move(file)}});
    for (const auto& [reason, paths] : left_out_) {
      constexpr size_t kMostNamed = 20;
      std::string text = fmt::format("left out {}", reason);
      for (size_t i = 0; i < std::min(paths.size(), kMostNamed); ++i) {
        text += fmt::format("{} '{}'", i == 0 ? ":" : ",", paths[i].string());
      }
      if (paths.size() > kMostNamed) text += fmt::format(" and {} more", paths.size() - kMostNamed);
      folder.omissions.push_back(std::move(text));
    }
    return folder;
  }

 private:
  void enter(const fs::path& folder) {
    if (is_output_folder(folder)) return leave_out(folder, "the output folder");
    if (seen_.insert(canonical(folder)).second) return list(folder);
    leave_out(folder, "links that lead back, or to a folder that is read already");
  }

  void list(const fs::path& folder) {
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator item(folder, error), end; !error && item != end;
         item.increment(error)) {
      entries.push_back(*item);
    }
    require(!error, "cannot list {}: {}", folder.string(), error.message());
    std::ranges::sort(entries);
    for (const auto& [file, sum] : read_results_record(folder)) recorded_[folder / file] = sum;
    const bool takes_results = is_output_folder(folder);
    for (const fs::directory_entry& entry : entries) {
      if (takes_results && is_result_folder_name(entry.path().filename().string())) {
        leave_out(entry, "results of an earlier run");
      } else {
        visit(entry);
      }
    }
  }

  void visit(const fs::directory_entry& entry) {
    const fs::path& path = entry;
    const std::string name = path.filename().string();
    std::error_code ignored;
    if (is_bookkeeping(name)) return;
    if (name.starts_with('.')) {
      leave_out(path, "what is hidden");
    } else if (entry.is_directory(ignored)) {
      entry.is_symlink(ignored) ? links_.push_back(path) : enter(path);
    } else if (!entry.is_regular_file(ignored)) {
      leave_out(path, "broken links and special files");
    } else if (!is_sample(path)) {
      // Each extension has its own sentence, so that many labels cannot hide a few images.
      const std::string extension = lower_case(path.extension().string());
      leave_out(path, fmt::format("{} files, as only JPEG, PNG, .npy and .raw files are read",
                                  extension.empty() ? "other" : extension));
    } else if (is_result(path)) {
      results_.push_back(path);
    } else {
      samples_.push_back(path);
    }
  }

  /// Not every Result_N folder has a record: SNPE's have none.
  bool is_result(const fs::path& file) const {
    const auto recorded = recorded_.find(file);
    if (recorded != recorded_.end() && has_checksum(file, recorded->second)) return true;
    const fs::path folders = file.lexically_relative(top_).parent_path();
    return (file.extension() == ".raw" || file.extension() == ".npy") &&
           std::any_of(folders.begin(), folders.end(),
                       [](const fs::path& name) { return is_result_folder_name(name.string()); });
  }

  bool is_output_folder(const fs::path& folder) const {
    std::error_code ignored;
    return equivalent(folder, output_folder_, ignored);
  }

  void leave_out(const fs::path& path, const std::string& reason) {
    left_out_[reason].push_back(path);
  }

  const fs::path& top_;
  const fs::path& output_folder_;
  std::set<fs::path> seen_;
  std::deque<fs::path> links_;
  ResultsRecord recorded_;
  std::vector<fs::path> samples_;
  std::vector<fs::path> results_;
  std::map<std::string, std::vector<fs::path>> left_out_;
};

}  // namespace

InputList find_samples(const fs::path& folder, const fs::path& output_folder) {
  return FolderWalk(folder, output_folder).finish();
}

}  // namespace edgewise::cli
