#include "evaluate/classes.h"

#include <cmath>

#include "base/notice.h"
#include "evaluate/tensors.h"
#include "formats/data/tensor_data.h"
#include "report/text.h"

namespace edgewise::evaluation {
namespace {

bool holds_labels(const TensorView& output) {
  return !is_float(output.dtype) && size_of(output.dtype) > 1;
}

/// 0 unless `output` scores at least two classes.
int64_t scored_classes(const TensorView& output) {
  if (holds_labels(output) || output.dtype == DType::kBool || output.shape.empty()) return 0;
  const std::span<const int64_t> row = output.shape.subspan(output.shape.size() > 1 ? 1 : 0);
  // [2,1,C] is the state of a recurrent layer.
  const bool is_state = row[0] == 1 && output.shape[0] > 1;
  return std::ranges::count(row, 1) + 1 == std::ssize(row) && !is_state ? element_count(row) : 0;
}

int64_t best_in_row(const TensorView& scores, int64_t first, int64_t classes) {
  int64_t best = 0;
  for (int64_t i = 0; i < classes; ++i) {
    const double score = get_element(scores, first + i);
    if (!std::isfinite(score)) return kNoClass;
    if (score > get_element(scores, first + best)) best = i;
  }
  return best;
}

}  // namespace

std::vector<int64_t> top_classes(const TensorView& output) {
  if (holds_labels(output)) return borrow_tensor(output).ints();
  std::vector<int64_t> answers;
  const int64_t classes = scored_classes(output), count = element_count(output.shape);
  for (int64_t first = 0; classes > 0 && first < count; first += classes) {
    answers.push_back(best_in_row(output, first, classes));
  }
  return answers;
}

const TensorView* find_class_output(std::span<const TensorView> outputs, std::string_view name) {
  const auto scores = [](const TensorView& output) { return scored_classes(output) > 0; };
  const bool has_scores = std::ranges::any_of(outputs, scores);
  const auto is_it = [&](const TensorView& output) {
    if (!name.empty()) return output.name == name && (scores(output) || holds_labels(output));
    return has_scores ? scores(output) : holds_labels(output);
  };
  return std::ranges::count_if(outputs, is_it) == 1 ? &*std::ranges::find_if(outputs, is_it)
                                                    : nullptr;
}

const TensorView& LabelScorer::class_output(std::span<const TensorView> outputs) const {
  if (const TensorView* output = find_class_output(outputs, output_)) return *output;
  fail<InputError>(
      "labels need one output of class scores, such as [1,1000], but the model gives {}; "
      "--class-output (class_output= in Python) chooses among several",
      listed(outputs));
}

std::vector<int64_t> LabelScorer::add(const std::filesystem::path& file,
                                      const OfBoth<ModelRun>& runs) {
  OfBoth<std::vector<int64_t>> answers;
  int64_t classes = 0;  // Of the model with the most.
  for (const size_t side : {0, 1}) {
    const TensorView& output = class_output(runs[side].outputs);
    answers[side] = top_classes(output);
    classes = std::max(classes, holds_labels(output) ? INT64_MAX : scored_classes(output));
  }
  const size_t count = answers.reference.size();
  require<InputError>(answers.other.size() == count, "the reference gives {}, and the other {}",
                      counted(count, "answer"), answers.other.size());
  require<InputError>(count == 1 || !truth_.matches_names(file),
                      "it gets {} answers, but a file has one label; give one item a file, or only "
                      "the labels, in order",
                      count);

  std::vector<int64_t> right;
  for (size_t i = 0; i < count; ++i, ++answers_) {
    const TruthEntry& entry = truth_.take(file);
    right.push_back(entry.label - offset_);
    require<InputError>(
        right[i] >= 0 && right[i] < classes,
        "{}: the label {} is not among the model's classes, which count from {}; if the labels "
        "start at another number, give that as --label-offset (label_offset= in Python)",
        truth_.place_of(entry), entry.label, offset_);
    for (const size_t side : {0, 1}) {
      for (const int64_t shift : {-1, 0, 1}) {
        hits_[side][shift] += right[i] - shift == answers[side][i] ? 1 : 0;
      }
    }
  }
  return right;
}

void LabelScorer::finish(EvaluationReport& report, const NoticeHandler& notice) const {
  require<InputError>(answers_ > 0, "no sample gets an answer to check against the labels");
  OfBoth<double>& accuracy = report.top1_accuracy.emplace();
  for (const size_t side : {0, 1}) {
    const std::map<int64_t, int64_t>& hits = hits_[side];
    accuracy[side] = static_cast<double>(hits.at(0)) / answers_;
    const int64_t shift = hits.at(1) > hits.at(-1) ? 1 : -1;
    if (hits.at(shift) <= 2 * hits.at(0) + 1) continue;
    notify(notice,
           "{} would be right on {} of the samples with --label-offset {} (label_offset= in "
           "Python); the labels may count from another number than its classes",
           report.models[side], percent(static_cast<double>(hits.at(shift)) / answers_),
           offset_ + shift);
  }
}

}  // namespace edgewise::evaluation
