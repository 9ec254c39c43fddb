// Whether a model is still right: how its outputs differ from a reference model's on real data, and
// how both do against the truth. See docs/evaluation.md.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "edgewise/session.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// How a detector's outputs hold its boxes.
enum class DetectorForm : uint8_t {
  kAuto,        ///< Any of the others but the last, by the shapes and values of the first outputs.
  kYolov5,      ///< Rows of centre, size, objectness and class scores.
  kYolov8,      ///< The same without objectness.
  kRows,        ///< Final rows of corners, score and class.
  kScores,      ///< One output of boxes, and one of class scores or logits for each.
  kLists,       ///< Final boxes, scores and classes, in outputs of their own.
  kTensorflow,  ///< The same with y before x.
  kFastestDet,  ///< A grid of objectness, offsets, sizes and class scores.
};
inline constexpr std::string_view kDetectorForms[] = {
    "auto", "yolov5", "yolov8", "rows", "scores", "lists", "tensorflow", "fastestdet"};

/// Which category of a COCO file a detector's class k stands for.
enum class CategoryNumbering : uint8_t {
  kIds,     ///< The one whose id is k.
  kOrder,   ///< Category k, counted from 0 in the order of the ids.
  kCoco80,  ///< The one with the id of COCO's own category k, of 80.
  kCoco91,  ///< The one whose place in the file is that of COCO's id k among the 80.
};
inline constexpr std::string_view kCategoryNumberings[] = {"ids", "order", "coco80", "coco91"};

struct EvaluateOptions {
  /// A text file of class labels, or COCO's JSON of boxes. Empty for none.
  std::filesystem::path truth;
  /// In place of that file: the class of each sample, in order.
  std::vector<int64_t> labels;
  /// The output with the class scores, where several could be it.
  std::string class_output;
  /// What is added to a model's class to give the truth's. The default is 0 for labels.
  std::optional<int64_t> label_offset;
  /// This and `label_offset` default, for boxes, to what fits the truth best.
  std::optional<CategoryNumbering> categories;
  /// If set, the outputs are compared as boxes even without a COCO file.
  std::optional<DetectorForm> detector;
  double min_score = 0.001;
  /// Of two boxes of one class that overlap by more, the weaker is dropped, unless they are final.
  double nms_iou = 0.65;
  /// Also looks for the layers where the error enters, on the worst samples.
  bool layers = false;
  NoticeHandler on_notice;
};

/// Something of the reference model, and the same of the other.
template <typename T>
struct OfBoth {
  T reference{};
  T other{};

  T& operator[](size_t side) { return side == 0 ? reference : other; }
  const T& operator[](size_t side) const { return side == 0 ? reference : other; }
};

/// How one output differs, over all samples. All figures are finite: no error at all is 200 dB.
/// A NaN, an infinity or another shape in any sample gives -200 dB, cosines of 0, and the largest
/// double as the errors.
struct OutputDifference {
  std::string name;
  double sqnr_db = 0;
  double cosine = 0;
  /// That of the worst sample.
  double min_cosine = 0;
  double max_error = 0;
  double mean_error = 0;
  /// For an output of class scores or of labels.
  std::optional<double> top1_agreement;
  OfBoth<int64_t> non_finite_samples;
  int64_t reshaped_samples = 0;
  /// Of the values that are finite in both models, in the samples whose shapes agree.
  std::optional<double> finite_sqnr_db;
};

struct SampleDifference {
  std::string name;
  /// Its worst output.
  std::string output;
  double sqnr_db = 0;
  /// What is wrong with that besides its values, if anything.
  std::string fault;
  /// These are for a sample with one answer.
  OfBoth<std::optional<int64_t>> top1;
  std::optional<int64_t> label;
  /// A small BMP file of its image. Empty if it has none.
  std::string thumbnail;
};

struct LayerDifference {
  /// Of its first node in the reference model.
  std::string name;
  std::string op;
  double sqnr_db = 0;
  /// The worst of the layers that feed it.
  double input_sqnr_db = 0;
  /// How far the first is below the second. Errors under a tenth of the worst layer's do not count.
  double drop_db = 0;
};

struct DetectionScore {
  /// COCO's mean average precision over IoUs from 0.5 to 0.95, and at 0.5 and 0.75 alone.
  double map = 0;
  double map50 = 0;
  double map75 = 0;
  /// How the model's classes were read.
  std::string categories;
  int64_t label_offset = 0;
};

struct EvaluationReport {
  OfBoth<std::string> models;
  int64_t samples = 0;
  std::vector<OutputDifference> outputs;
  /// That of the output with the classes.
  std::optional<double> top1_agreement;
  std::optional<OfBoth<double>> top1_accuracy;
  /// The names of the forms in which boxes were read.
  std::optional<OfBoth<std::string>> detector;
  /// The share of the reference's confident boxes that the other model has too, at an IoU of 0.75.
  std::optional<double> box_agreement;
  std::optional<OfBoth<DetectionScore>> detection;
  /// The worst comes first.
  std::vector<SampleDifference> worst_samples;
  /// In the order in which they run.
  std::vector<LayerDifference> layers;
  /// All that went to EvaluateOptions::on_notice.
  std::vector<std::string> notices;
};

struct EvaluatedModel {
  std::filesystem::path path;
  SessionOptions options;
  /// Those by which images became its inputs.
  ImageSettings image;
};

/// What one model made of a sample.
struct ModelRun {
  std::span<const TensorView> inputs;
  std::span<const TensorView> outputs;
  /// If `outputs` are only one item's part of a batch, its place along axis 0 of `inputs`.
  int64_t item = 0;
};

/// Adds up the runs of two models, which the caller makes wherever it likes. It keeps only the
/// worst samples, and a detector's best boxes. Failures throw Error.
class Evaluator {
 public:
  /// Reads the truth.
  Evaluator(OfBoth<EvaluatedModel> models, EvaluateOptions options = {});
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  /// Throws if the truth lacks a sample's file. A call for each finds that before the long work.
  void expect(const std::filesystem::path& file);
  /// `file` finds the sample in the truth. If it is empty, the order does.
  void add(const std::string& name, const std::filesystem::path& file,
           const OfBoth<ModelRun>& runs);
  /// Call it once, last.
  EvaluationReport finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The options for the reference, if the other model runs with `other`: none that change numbers.
SessionOptions reference_options(const SessionOptions& other);
/// The settings that a model has `stored`, or else those of its peer, with those `given` on top.
ImageSettings image_settings_for(const ImageSettings& stored, const ImageSettings& of_peer,
                                 const ImageSettings& given);
/// A model's `own` inputs, with the sizes that only its peer fixes.
std::vector<TensorInfo> inputs_for(std::span<const TensorInfo> own,
                                   std::span<const TensorInfo> of_peer);

/// The report as text for a terminal, as JSON with its fields' own names, and as an HTML page.
std::string evaluation_table(const EvaluationReport& report);
std::string evaluation_json(const EvaluationReport& report);
std::string evaluation_page(const EvaluationReport& report);

}  // namespace edgewise
#pragma GCC visibility pop
