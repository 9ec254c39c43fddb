#include "evaluate/truth.h"

#include "base/error.h"
#include "base/notice.h"
#include "formats/data/text_file.h"
#include "report/text.h"

namespace edgewise::evaluation {
namespace {

namespace fs = std::filesystem;

/// A path as it is compared, whichever system wrote it.
struct FileName {
  explicit FileName(std::string text) {
    std::ranges::replace(text, '\\', '/');
    const fs::path path = fs::path(text).lexically_normal();
    for (const fs::path& folder : path.parent_path()) {
      if (folder != "..") folders.insert(folders.begin(), folder.string());
    }
    // In "take.1" and "v2.final cut", what follows the dot is part of the name.
    extension = lower_case(path.extension().string());
    const bool is_extension = extension.size() > 1 && std::isalpha(extension[1] & 0xFF) != 0 &&
                              extension.size() <= 5 && extension.find(' ') == std::string::npos;
    stem = (is_extension ? path.stem() : path.filename()).string();
  }

  /// The innermost comes first.
  std::vector<std::string> folders;
  std::string stem;
  std::string extension;
};

/// How well an entry of the truth names a file of the same stem. More is better.
struct NameFit {
  NameFit(const FileName& entry, const FileName& file)
      : shared_folders(std::ranges::mismatch(entry.folders, file.folders).in1 -
                       entry.folders.begin()),
        has_no_other_folder(shared_folders == entry.folders.size()),
        has_same_extension(entry.extension == file.extension) {}

  size_t shared_folders;
  bool has_no_other_folder;
  bool has_same_extension;

  auto operator<=>(const NameFit&) const = default;
};

TruthTable read_truth(const EvaluateOptions& options) {
  TruthTable table;
  for (const int64_t label : options.labels) {
    table.entries.push_back({.position = table.entries.size() + 1, .label = label});
  }
  if (options.truth.empty()) return table;
  require<InputError>(table.entries.empty(), "give either a truth file or labels");
  return in_context<InputError>(options.truth.string(), [&] {
    const std::string text = decode_text(read_file(options.truth).text());
    const std::string_view start = trimmed(text, " \t\n");
    const bool is_json = start.starts_with('{') || (start.starts_with('[') && start.ends_with(']'));
    return is_json ? parse_coco(text) : parse_labels(text);
  });
}

}  // namespace

Truth::Truth(const EvaluateOptions& options, NoticeHandler notice)
    : name_(options.truth.string()), notice_(std::move(notice)), table_(read_truth(options)) {
  for (const TruthEntry& entry : table_.entries) {
    if (!entry.file.empty()) by_stem_.emplace(FileName(entry.file).stem, &entry);
  }
}

std::string Truth::place_of(const TruthEntry& entry) const {
  if (name_.empty()) return fmt::format("label {}", entry.position);
  return fmt::format("{}, {} {}", name_, has_boxes() ? "image" : "line", entry.position);
}

const TruthEntry& Truth::find(const fs::path& file) {
  const std::string path = fs::absolute(file).lexically_normal().string();
  const FileName name(path);
  const auto [first, end] = by_stem_.equal_range(name.stem);
  require<InputError>(first != end, "{} has no entry for '{}'; its first is for '{}'", name_,
                      file.string(), table_.entries[0].file);
  const auto fit_of = [&](const auto& each) { return NameFit(FileName(each.second->file), name); };
  const auto best = std::ranges::max_element(first, end, {}, fit_of);
  const TruthEntry& entry = *best->second;
  const NameFit fit = fit_of(*best);
  for (auto rival = std::next(best); rival != end; ++rival) {
    const TruthEntry& other = *rival->second;
    const bool is_repeat = !has_boxes() && other.file == entry.file && other.label == entry.label;
    require<InputError>(is_repeat || fit_of(*rival) < fit,
                        "'{}' fits both '{}' ({}) and '{}' ({}); keep one, or add their folders",
                        file.string(), entry.file, place_of(entry), other.file, place_of(other));
  }
  const std::string& owner = owners_.emplace(&entry, path).first->second;
  require<InputError>(owner == path,
                      "{}: '{}' fits both '{}' and '{}'; give each an entry, with its folder",
                      place_of(entry), entry.file, owner, path);
  if (fit.shared_folders == 0 && !fit.has_no_other_folder &&
      !std::exchange(has_told_of_folders_, true)) {
    notify(notice_, "'{}' is taken for '{}' ({}), though its folder has another name",
           file.string(), entry.file, place_of(entry));
  }
  return entry;
}

const TruthEntry& Truth::take(const fs::path& file) {
  if (matches_names(file)) return find(file);
  require<InputError>(by_stem_.empty(),
                      "{} names files, but this sample has no file name; give the names (names= in "
                      "Python)",
                      name_);
  if (taken_in_order_ == 0 && !name_.empty())
    notify(notice_, "{} is matched to the samples by order, since it names no files", name_);
  require<InputError>(taken_in_order_ < table_.entries.size(),
                      "the truth goes by order, and ends after {}",
                      counted(taken_in_order_, "sample"));
  return table_.entries[taken_in_order_++];
}

void Truth::finish() const {
  require<InputError>(taken_in_order_ == 0 || taken_in_order_ == table_.entries.size(),
                      "the truth goes by order, but has {} entries for {}", table_.entries.size(),
                      counted(taken_in_order_, "sample"));
}

}  // namespace edgewise::evaluation
