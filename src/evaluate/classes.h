// A classifier's answers, and how often they are right.
#pragma once

#include "evaluate/truth.h"

namespace edgewise::evaluation {

/// The answer of a row of scores that holds a NaN or an infinity.
inline constexpr int64_t kNoClass = INT64_MIN;

/// The best class of each row of scores such as [N,C] or [N,C,1,1], or the elements of an output of
/// wide integers, which are labels already. Empty for any other output.
std::vector<int64_t> top_classes(const TensorView& output);

/// The output called `name`, or without one, the only output with classes. Scores go before labels.
/// Null if there is no such output.
const TensorView* find_class_output(std::span<const TensorView> outputs, std::string_view name);

/// Counts the right answers of both models.
class LabelScorer {
 public:
  LabelScorer(Truth& truth, const EvaluateOptions& options)
      : truth_(truth), output_(options.class_output), offset_(options.label_offset.value_or(0)) {}

  /// Returns the classes that would have been right.
  std::vector<int64_t> add(const std::filesystem::path& file, const OfBoth<ModelRun>& runs);
  void finish(EvaluationReport& report, const NoticeHandler& notice) const;

 private:
  const TensorView& class_output(std::span<const TensorView> outputs) const;

  Truth& truth_;
  std::string output_;
  int64_t offset_;
  int64_t answers_ = 0;
  /// How often the label was one below the answer, the answer itself, and one above.
  OfBoth<std::map<int64_t, int64_t>> hits_;
};

}  // namespace edgewise::evaluation
