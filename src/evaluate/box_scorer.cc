#include "evaluate/box_scorer.h"

#include "base/error.h"
#include "base/notice.h"
#include "edgewise/image.h"
#include "evaluate/detector.h"
#include "evaluate/tensors.h"

namespace edgewise::evaluation {
namespace {

constexpr int64_t kCocoClasses = 80;

/// Of the ids from 1 to 90, ten have no boxes in COCO.
std::vector<int64_t> coco_ids() {
  constexpr std::array kUnused = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  std::vector<int64_t> ids;
  for (int id = 1; std::ssize(ids) < kCocoClasses; ++id) {
    if (std::ranges::count(kUnused, id) == 0) ids.push_back(id);
  }
  return ids;
}

std::optional<int64_t> category_for(int64_t k, CategoryNumbering numbering,
                                    std::span<const int64_t> ids) {
  static const std::vector<int64_t> coco = coco_ids();
  const auto item = [](std::span<const int64_t> list, int64_t i) {
    return i >= 0 && i < std::ssize(list) ? std::optional(list[i]) : std::nullopt;
  };
  switch (numbering) {
    case CategoryNumbering::kIds:
      return k;
    case CategoryNumbering::kOrder:
      return item(ids, k);
    case CategoryNumbering::kCoco80:
      return item(coco, k);
    case CategoryNumbering::kCoco91:
      return std::ssize(ids) == kCocoClasses ? item(ids, std::ranges::find(coco, k) - coco.begin())
                                             : std::nullopt;
  }
  return std::nullopt;
}

/// Undoes the resizing and the crop or the letterbox, for a box in the pixels of the input.
Box in_image(const Box& box, const ImagePlacement& place, const ImageSize& image) {
  const auto undo = [](double at, double start, double scaled, double size) {
    return static_cast<float>(std::clamp((at - start) * size / scaled, 0.0, size));
  };
  const auto x = [&](float at) { return undo(at, place.left, place.scaled.width, image.width); };
  const auto y = [&](float at) { return undo(at, place.top, place.scaled.height, image.height); };
  return {x(box.left), y(box.top), x(box.right), y(box.bottom)};
}

}  // namespace

void BoxScorer::settle_forms(const OfBoth<ModelRun>& runs) {
  const DetectorForm given = options_.detector.value_or(DetectorForm::kAuto);
  forms_ = {given, given};
  if (given != DetectorForm::kAuto) return;
  // Rounding blurs the signs of a form, so outputs of the same shapes take the reference's.
  const bool is_alike =
      std::ranges::equal(runs.reference.outputs, runs.other.outputs, std::ranges::equal,
                         &TensorView::shape, &TensorView::shape);
  for (const size_t side : {0, 1}) {
    forms_[side] = in_context(models_[side].path.string(), [&] {
      return recognise_detector(runs[is_alike ? 0 : side].outputs);
    });
  }
}

std::vector<Detection> BoxScorer::boxes_of(size_t side, const ModelRun& run,
                                           const TruthEntry* image) const {
  const std::optional<InputImage> input = image_in(run);
  if (!input) fail<InputError>("boxes need an image, but the model takes {}", listed(run.inputs));
  const ImageSize frame{input->info.shape[input->axes.width],
                        input->info.shape[input->axes.height]};
  std::vector<Detection> found = decode_boxes(run.outputs, forms_[side], frame, options_);
  const ImageSize size = image != nullptr ? image->size : ImageSize{1, 1};
  const ImagePlacement place = image != nullptr
                                   ? place_image(size, models_[side].image, input->info)
                                   : ImagePlacement{frame, frame};
  for (Detection& each : found) each.box = in_image(each.box, place, size);
  return found;
}

void BoxScorer::add(const std::filesystem::path& file, const OfBoth<ModelRun>& runs) {
  constexpr double kConfident = 0.25, kSameBoxIou = 0.75;
  if (forms_.reference == DetectorForm::kAuto) settle_forms(runs);
  const TruthEntry* image = truth_ != nullptr ? &truth_->take(file) : nullptr;
  OfBoth<std::vector<Detection>> found;
  bool is_sound = true;
  for (const size_t side : {0, 1}) {
    found[side] =
        in_context(models_[side].path.string(), [&] { return boxes_of(side, runs[side], image); });
    is_sound = is_sound && std::ranges::all_of(runs[side].outputs, is_finite);
    if (image != nullptr) scenes_[side].push_back({image, found[side]});
  }

  // A NaN may have taken the place of a box.
  if (!is_sound) ++confident_boxes_;
  for (const Detection& box : found.reference) {
    if (box.score < kConfident || box.box.area() == 0) continue;
    ++confident_boxes_;
    const auto twin = std::ranges::find_if(found.other, [&](const Detection& other) {
      return other.label == box.label && other.score >= box.score / 2 &&
             other.box.iou(box.box) >= kSameBoxIou;
    });
    if (twin == found.other.end() || !is_sound) continue;
    ++kept_boxes_;
    found.other.erase(twin);
  }
}

DetectionScore BoxScorer::score(size_t side, const DetectionScore* favourite) const {
  constexpr double kLeadOfFavourite = 1.5;
  DetectionScore best;
  double best_merit = -1;
  for (const int64_t offset : options_.label_offset ? std::vector{*options_.label_offset}
                                                    : std::vector<int64_t>{0, 1, -1}) {
    for (size_t i = 0; i < std::size(kCategoryNumberings); ++i) {
      const auto numbering = static_cast<CategoryNumbering>(i);
      if (options_.categories.value_or(numbering) != numbering) continue;
      DetectionScore each = average_precision(scenes_[side], [&](int64_t label) {
        return category_for(label + offset, numbering, truth_->categories());
      });
      each.categories = kCategoryNumberings[i];
      each.label_offset = offset;
      const bool is_favourite = favourite != nullptr && favourite->label_offset == offset &&
                                favourite->categories == each.categories;
      const double merit = is_favourite ? kLeadOfFavourite * each.map50 + 1e-9 : each.map50;
      if (merit <= best_merit) continue;
      best_merit = merit;
      best = std::move(each);
    }
  }
  return best;
}

void BoxScorer::finish(EvaluationReport& report, const NoticeHandler& notice) {
  constexpr double kSuspectMap50 = 0.1;
  const auto name_of_form = [&](size_t side) {
    return std::string(kDetectorForms[static_cast<int>(forms_[side])]);
  };
  report.detector = {name_of_form(0), name_of_form(1)};
  if (confident_boxes_ > 0) {
    report.box_agreement = static_cast<double>(kept_boxes_) / confident_boxes_;
  }
  if (truth_ == nullptr) return;

  const auto has_object = [](const Scene& scene) {
    return !std::ranges::all_of(scene.truth->boxes, &Annotation::is_crowd);
  };
  require<InputError>(std::ranges::any_of(scenes_.reference, has_object),
                      "the truth has no object in any of the samples, so there is no mAP");
  OfBoth<DetectionScore>& scores = report.detection.emplace();
  for (const size_t side : {0, 1}) {
    std::ranges::stable_sort(scenes_[side], {}, [](const Scene& each) { return each.truth->id; });
    scores[side] = score(side, side == 0 ? nullptr : &scores.reference);
  }
  const auto numbering = [&](size_t side) {
    return fmt::format("--categories {} --label-offset {}", scores[side].categories,
                       scores[side].label_offset);
  };
  if (numbering(0) != numbering(1)) {
    report.box_agreement.reset();
    notify(notice, "the models number their classes differently: as with {}, and with {}",
           numbering(0), numbering(1));
  } else if (!(options_.categories && options_.label_offset) &&
             (scores[0].categories != kCategoryNumberings[0] || scores[0].label_offset != 0)) {
    notify(notice, "the classes fit the truth's categories best as with {}", numbering(0));
  }
  if (scores.reference.map50 < kSuspectMap50) {
    notify(notice,
           "the reference finds almost nothing of the truth; check the image settings, the "
           "numbering of the categories, and that its boxes have the form '{}'",
           name_of_form(0));
  }
}

}  // namespace edgewise::evaluation
