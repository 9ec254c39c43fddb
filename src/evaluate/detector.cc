#include "evaluate/detector.h"

#include <cmath>
#include <numeric>

#include "evaluate/tensors.h"
#include "formats/data/tensor_data.h"
#include "formats/data/text_file.h"

namespace edgewise::evaluation {
namespace {

using Outputs = std::span<const TensorView>;

/// An output with a row for each box. Any other shape has no columns.
struct BoxRows {
  explicit BoxRows(const TensorView& output) : tensor(output) {
    const bool is_batch = output.shape.size() > 2 && output.shape[0] != 1;
    if (output.shape.size() < 2 || is_batch || output.shape.back() == 0) return;
    columns = row_step = output.shape.back();
    rows = element_count(output.shape) / columns;
  }

  BoxRows& transpose() {
    std::swap(rows, columns);
    std::swap(row_step, column_step);
    return *this;
  }

  float at(int64_t row, int64_t column) const {
    return static_cast<float>(get_element(tensor, row * row_step + column * column_step));
  }
  /// The first four columns, as two corners or as a centre and a size.
  Box corners(int64_t row) const { return {at(row, 0), at(row, 1), at(row, 2), at(row, 3)}; }
  Box centred(int64_t row) const { return around(at(row, 0), at(row, 1), at(row, 2), at(row, 3)); }
  static Box around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

  int64_t count_rows(const std::function<bool(int64_t)>& test) const {
    int64_t count = 0;
    for (int64_t row = 0; row < rows; ++row) count += test(row) ? 1 : 0;
    return count;
  }
  /// Read as corners, centres and sizes mostly give boxes that are inside out.
  bool has_corners() const {
    return 10 * count_rows([&](int64_t i) { return at(i, 2) < at(i, 0) || at(i, 3) < at(i, 1); }) <=
           rows;
  }

  TensorView tensor;
  int64_t rows = 0, columns = 0, row_step = 0, column_step = 1;
};

/// Collects the boxes that score enough.
struct Candidates {
  void add(const Box& box, float score, float label) {
    const bool is_sound =
        std::isfinite(box.left + box.top + box.right + box.bottom + score) && std::abs(label) < 1e9;
    if (is_sound && score >= min_score)
      found.push_back({box, score, static_cast<int32_t>(std::lround(label))});
  }

  double min_score = 0;
  std::vector<Detection> found;
  /// Whether the model has dealt with overlaps itself.
  bool is_final = false;
};

bool is_called(const TensorView& output, std::string_view word) {
  return lower_case(output.name).find(word) != std::string::npos;
}

bool has_only(const TensorView& output, bool (*test)(double)) {
  return std::ranges::all_of(borrow_tensor(output).floats(), test);
}

bool is_whole(double x) { return x == std::round(x); }
float logistic(float x) { return 1 / (1 + std::exp(-x)); }

/// The first output that passes the first test that any passes.
template <typename... Tests>
const TensorView* pick(Outputs outputs, const Tests&... tests) {
  auto found = outputs.end();
  ((found = found == outputs.end() ? std::ranges::find_if(outputs, tests) : found), ...);
  return found == outputs.end() ? nullptr : &*found;
}

/// It may have a fifth column, of scores.
const TensorView* box_output(Outputs outputs) {
  const auto has = [](int64_t columns) {
    return [=](const TensorView& output) { return BoxRows(output).columns == columns; };
  };
  return pick(
      outputs, [&](const TensorView& x) { return has(4)(x) && is_called(x, "box"); },
      [&](const TensorView& x) {
        return has(4)(x) && x.shape.size() > 2 && BoxRows(x).has_corners();
      },
      [&](const TensorView& x) { return has(5)(x) && x.shape.size() > 2; }, has(4), has(5));
}

// Each of the readers is false if the outputs do not have its form.

bool read_yolo(const TensorView& output, bool has_objectness, Candidates& candidates) {
  BoxRows table(output);
  if (table.rows < table.columns) table.transpose();
  const int64_t first_class = has_objectness ? 5 : 4;
  for (int64_t i = 0; i < table.rows && table.columns > first_class; ++i) {
    const float objectness = has_objectness ? table.at(i, 4) : 1;
    if (objectness < candidates.min_score) continue;
    const Box box = table.centred(i);
    for (int64_t c = first_class; c < table.columns; ++c) {
      candidates.add(box, objectness * table.at(i, c), c - first_class);
    }
  }
  return table.columns > first_class && output.shape.size() <= 3;
}

bool read_rows(const TensorView& output, Candidates& candidates) {
  const BoxRows table(output);
  if (table.columns != 6) return false;
  candidates.is_final = true;
  for (int64_t i = 0; i < table.rows; ++i) {
    candidates.add(table.corners(i), table.at(i, 4), table.at(i, 5));
  }
  return true;
}

/// The first or the last class, if it wins in most rows, or else -1.
int64_t background_of(const BoxRows& scores, bool are_logits) {
  const int64_t background = are_logits ? scores.columns - 1 : 0;
  const int64_t wins = scores.count_rows([&](int64_t row) {
    float best = -INFINITY, total = 0;
    for (int64_t c = 0; c < scores.columns; ++c) {
      best = std::max(best, scores.at(row, c));
      total += scores.at(row, c);
    }
    // Independent scores have no background, and are mostly near 0.
    return scores.at(row, background) == best && (are_logits ? best > 0 : total > 0.9);
  });
  return scores.columns > 1 && 4 * wins > scores.rows ? background : -1;
}

bool read_scores(Outputs outputs, Candidates& candidates) {
  const TensorView* found = box_output(outputs);
  if (found == nullptr || outputs.size() != 2) return false;
  const BoxRows boxes(*found);
  BoxRows scores(outputs[found == outputs.data() ? 1 : 0]);
  if (scores.rows != boxes.rows) scores.transpose();
  if (scores.rows != boxes.rows || scores.columns == 0 || boxes.columns != 4) return false;

  // Rounding takes probabilities a little outside 0..1. Logits are DETR's, which needs no NMS.
  const bool are_logits = !has_only(
      scores.tensor, [](double x) { return !std::isfinite(x) || std::abs(x - 0.5) < 0.6; });
  candidates.is_final = are_logits;
  const int64_t background = background_of(scores, are_logits);
  const bool has_corners = boxes.has_corners();
  std::vector<float> row(scores.columns);
  for (int64_t i = 0; i < boxes.rows; ++i) {
    for (int64_t c = 0; c < scores.columns; ++c) row[c] = scores.at(i, c);
    if (are_logits && background >= 0) {
      const float best = std::ranges::max(row);
      for (float& score : row) score = std::exp(score - best);
      const float total = std::reduce(row.begin(), row.end());
      for (float& score : row) score /= total;
    } else if (are_logits) {
      std::ranges::transform(row, row.begin(), logistic);
    }
    const Box box = has_corners ? boxes.corners(i) : boxes.centred(i);
    for (int64_t c = 0; c < scores.columns; ++c) {
      if (c != background) candidates.add(box, row[c], c);
    }
  }
  return true;
}

/// The output that says how many rows hold a box, or null.
const TensorView* count_output(Outputs outputs) {
  const auto is_single = [](const TensorView& x) { return element_count(x.shape) == 1; };
  const bool is_alone = std::ranges::count_if(outputs, is_single) == 1 && outputs.size() > 2;
  return pick(outputs, [&](const TensorView& x) {
    return is_single(x) && (is_alone || is_called(x, "num") || is_called(x, "count"));
  });
}

bool read_lists(Outputs outputs, bool is_y_first, Candidates& candidates) {
  const TensorView *found = box_output(outputs), *count = count_output(outputs);
  if (found == nullptr) return false;
  const BoxRows boxes(*found);
  std::vector<TensorView> lists;
  for (const TensorView& output : outputs) {
    const bool is_list = &output != found && &output != count;
    if (is_list && element_count(output.shape) == boxes.rows) lists.push_back(output);
  }
  if (lists.size() != (boxes.columns == 4 ? 2 : 1)) return false;
  const TensorView* labels = pick(
      lists, [](const TensorView& x) { return !is_float(x.dtype); },
      [](const TensorView& x) { return is_called(x, "class") || is_called(x, "label"); },
      [](const TensorView& x) { return !is_called(x, "score") && has_only(x, is_whole); });
  if (labels == nullptr) return false;

  candidates.is_final = true;
  const TensorView& scores = labels == lists.data() ? lists.back() : lists.front();
  for (int64_t i = 0; i < boxes.rows && (count == nullptr || i < get_element(*count, 0)); ++i) {
    const Box box = boxes.corners(i);
    candidates.add(is_y_first ? Box{box.top, box.left, box.bottom, box.right} : box,
                   boxes.columns == 4 ? get_element(scores, i) : boxes.at(i, 4),
                   get_element(*labels, i));
  }
  return true;
}

bool read_grid(const TensorView& output, Candidates& candidates) {
  constexpr float kWeightOfObjectness = 0.6;
  if (output.shape.size() != 4 || output.shape[0] != 1 || output.shape[1] < 6) return false;
  const int64_t height = output.shape[2], width = output.shape[3];
  const std::array shape = {output.shape[1], height * width};
  BoxRows cells({output.name, output.dtype, shape, output.data});
  cells.transpose();
  for (int64_t i = 0; i < cells.rows; ++i) {
    const auto [y, x] = std::div(i, width);
    int64_t best = 5;
    for (int64_t c = best; c < cells.columns; ++c)
      best = cells.at(i, c) > cells.at(i, best) ? c : best;
    candidates.add(BoxRows::around((x + std::tanh(cells.at(i, 1))) / width,
                                   (y + std::tanh(cells.at(i, 2))) / height,
                                   logistic(cells.at(i, 3)), logistic(cells.at(i, 4))),
                   std::pow(cells.at(i, 0), kWeightOfObjectness) *
                       std::pow(cells.at(i, best), 1 - kWeightOfObjectness),
                   best - 5);
  }
  return true;
}

bool read_form(Outputs outputs, DetectorForm form, Candidates& candidates) {
  using enum DetectorForm;
  if (outputs.empty()) return false;
  switch (form) {
    case kAuto:
      return false;
    case kYolov5:
    case kYolov8:
      return read_yolo(outputs[0], form == kYolov5, candidates);
    case kRows:
      return read_rows(outputs[0], candidates);
    case kScores:
      return read_scores(outputs, candidates);
    case kLists:
    case kTensorflow:
      return read_lists(outputs, form == kTensorflow, candidates);
    case kFastestDet:
      return read_grid(outputs[0], candidates);
  }
  return false;
}

/// The form of a model whose first output has all there is to know.
DetectorForm form_of_table(BoxRows table) {
  if (table.columns == 6 && table.has_corners() &&
      table.count_rows([&](int64_t i) { return is_whole(table.at(i, 5)); }) == table.rows) {
    return DetectorForm::kRows;
  }
  // Most rows hold no object. Beside an objectness, the class scores of such a row still say which
  // class it would be. Without one, all of them are near 0.
  constexpr float kNoticeableScore = 0.1F;
  if (table.rows < table.columns) table.transpose();
  const int64_t with_a_class = table.count_rows([&](int64_t row) {
    float total = 0;
    for (int64_t c = 5; c < table.columns; ++c) total += table.at(row, c);
    return total > kNoticeableScore;
  });
  return 2 * with_a_class > table.rows ? DetectorForm::kYolov5 : DetectorForm::kYolov8;
}

}  // namespace

DetectorForm recognise_detector(Outputs outputs) {
  using enum DetectorForm;
  // Of the exporters that count their boxes, only TensorFlow's does it in floats.
  const TensorView* count = count_output(outputs);
  std::vector forms = {count != nullptr && is_float(count->dtype) ? kTensorflow : kLists, kScores};
  if (outputs.size() == 1) forms = {form_of_table(BoxRows(outputs[0]))};
  for (const DetectorForm form : forms) {
    if (Candidates none{INFINITY}; read_form(outputs, form, none)) return form;
  }
  fail<InputError>(
      "no boxes are recognised in the outputs {}; name their form with --detector (detector= in "
      "Python), or add the decoding of boxes to the model",
      listed(outputs));
}

std::vector<Detection> decode_boxes(Outputs outputs, DetectorForm form, const ImageSize& frame,
                                    const EvaluateOptions& options) {
  constexpr size_t kMostBoxes = 100;
  // Boxes that are shares of the input may stick out of it, but not this far.
  constexpr float kLargestShare = 4;
  Candidates candidates{options.min_score};
  if (!read_form(outputs, form, candidates)) {
    fail<InputError>("the outputs {} do not hold one image's boxes in the form '{}'",
                     listed(outputs), kDetectorForms[static_cast<int>(form)]);
  }
  std::ranges::stable_sort(candidates.found, std::greater(), &Detection::score);
  std::vector<Detection> kept;
  for (const Detection& found : candidates.found) {
    const auto hides_it = [&](const Detection& better) {
      return better.label == found.label && better.box.iou(found.box) > options.nms_iou;
    };
    if (candidates.is_final || std::ranges::none_of(kept, hides_it)) kept.push_back(found);
    if (kept.size() == kMostBoxes) break;
  }
  const auto is_in_pixels = [](const Detection& found) {
    return std::max(found.box.right, found.box.bottom) > kLargestShare;
  };
  if (2 * std::ranges::count_if(kept, is_in_pixels) > std::ssize(kept)) return kept;
  for (Detection& found : kept) {
    auto& [left, top, right, bottom] = found.box;
    found.box = {left * frame.width, top * frame.height, right * frame.width,
                 bottom * frame.height};
  }
  return kept;
}

}  // namespace edgewise::evaluation
