// The right answers, and which of them belongs to each sample.
#pragma once

#include <map>

#include "edgewise/evaluate.h"
#include "evaluate/box.h"

namespace edgewise::evaluation {

/// What is true of one sample.
struct TruthEntry {
  /// Its line in a file of labels, or else its place in the list, from 1.
  size_t position = 0;
  /// Empty if only the order tells the sample.
  std::string file;
  int64_t label = 0;

  // Of an image in a COCO file. An id that is no number is 0.
  int64_t id = 0;
  ImageSize size;
  std::vector<Annotation> boxes;
};

struct TruthTable {
  std::vector<TruthEntry> entries;
  /// The ids of a COCO file's, in ascending order. Empty for labels.
  std::vector<int64_t> categories;
};

// These throw InputError, and leave it to the caller to name the file.
TruthTable parse_labels(std::string_view text);
TruthTable parse_coco(std::string_view text);

class Truth {
 public:
  /// Reads the file of `options`, or takes its labels.
  Truth(const EvaluateOptions& options, NoticeHandler notice);

  const std::vector<int64_t>& categories() const { return table_.categories; }
  bool has_boxes() const { return !categories().empty(); }
  /// Such as "labels.csv, line 3".
  std::string place_of(const TruthEntry& entry) const;

  bool matches_names(const std::filesystem::path& file) const {
    return !file.empty() && !by_stem_.empty();
  }
  /// The entry whose name has the most in common with the end of `file`, less the extension.
  /// Throws if there is none, if two fit alike, or if another file has taken it.
  const TruthEntry& find(const std::filesystem::path& file);
  /// The same if the entries have names, and otherwise the next one in order.
  const TruthEntry& take(const std::filesystem::path& file);
  /// Throws if entries that go by order are left over.
  void finish() const;

 private:
  std::string name_;
  NoticeHandler notice_;
  TruthTable table_;
  std::multimap<std::string, const TruthEntry*> by_stem_;
  std::map<const TruthEntry*, std::string> owners_;
  size_t taken_in_order_ = 0;
  bool has_told_of_folders_ = false;
};

}  // namespace edgewise::evaluation
