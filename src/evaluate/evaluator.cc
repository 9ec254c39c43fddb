#include "base/notice.h"
#include "edgewise/image.h"
#include "evaluate/box_scorer.h"
#include "evaluate/classes.h"
#include "evaluate/difference.h"
#include "evaluate/layers.h"
#include "evaluate/thumbnail.h"
#include "formats/data/tensor_data.h"
#include "report/counterparts.h"
#include "report/text.h"

namespace edgewise {

class Evaluator::Impl {
 public:
  Impl(OfBoth<EvaluatedModel> models, EvaluateOptions options)
      : models_(std::move(models)), options_(std::move(options)) {
    require<InputError>(options_.min_score >= 0 && options_.min_score <= 1 &&
                            options_.nms_iou >= 0 && options_.nms_iou <= 1,
                        "the least score and the IoU for NMS must be from 0 to 1");
    report_.models = {models_.reference.path.string(), models_.other.path.string()};
    if (!options_.truth.empty() || !options_.labels.empty()) truth_.emplace(options_, notice_);
    const bool has_boxes = truth_ && truth_->has_boxes();
    if (truth_ && !has_boxes) labels_.emplace(*truth_, options_);
    if (has_boxes || options_.detector)
      boxes_.emplace(has_boxes ? &*truth_ : nullptr, models_, options_);
    require<InputError>(!labels_ || !boxes_,
                        "a detector needs COCO's JSON as its truth, not labels");
  }

  void expect(const std::filesystem::path& file) {
    if (truth_ && truth_->matches_names(file)) truth_->find(file);
  }

  void add(const std::string& name, const std::filesystem::path& file,
           const OfBoth<ModelRun>& runs) {
    if (report_.samples++ == 0) pair_outputs(runs.reference.outputs, runs.other.outputs);
    SampleDifference sample{.name = name, .sqnr_db = INFINITY};
    for (Output& output : outputs_) {
      const evaluation::Difference difference(runs.reference.outputs[output.places.reference],
                                              runs.other.outputs[output.places.other]);
      output.total += difference;
      if (difference.sqnr_db() >= sample.sqnr_db) continue;
      sample = {name, output.name, difference.sqnr_db(), difference.fault()};
    }
    if (boxes_) boxes_->add(file, runs);
    if (labels_) sample.label = only(labels_->add(file, runs));
    if (!outputs_.empty()) keep_if_among_worst(std::move(sample), runs);
  }

  EvaluationReport finish() {
    require<InputError>(report_.samples > 0, "there are no samples to evaluate on");
    if (truth_) truth_->finish();
    for (const Output& output : outputs_) summarize(output);
    if (labels_) labels_->finish(report_, notice_);
    if (boxes_) boxes_->finish(report_, notice_);
    for (const WorstSample& sample : worst_) report_.worst_samples.push_back(sample.summary);
    if (options_.layers && !worst_.empty()) find_layers();
    return std::move(report_);
  }

 private:
  struct Output {
    std::string name;
    OfBoth<size_t> places;
    bool has_the_classes = false;
    evaluation::Difference total;
  };

  struct WorstSample {
    SampleDifference summary;
    /// Empty unless layers are wanted.
    OfBoth<evaluation::Feeds> inputs;
  };

  static std::optional<int64_t> only(const std::vector<int64_t>& classes) {
    if (classes.size() != 1 || classes[0] == evaluation::kNoClass) return std::nullopt;
    return classes[0];
  }

  /// By name, and then by position if there are as many.
  void pair_outputs(std::span<const TensorView> reference, std::span<const TensorView> other) {
    const TensorView* classes = evaluation::find_class_output(reference, options_.class_output);
    require<InputError>(classes != nullptr || options_.class_output.empty(),
                        "the reference has no output '{}' of classes; it gives {}",
                        options_.class_output, evaluation::listed(reference));
    const std::vector<size_t> places = counterparts(other, reference);
    for (size_t i = 0; i < reference.size(); ++i) {
      const bool is_named = places[i] < other.size() && other[places[i]].name == reference[i].name;
      if (!is_named && reference.size() != other.size()) continue;
      outputs_.push_back(
          {std::string(reference[i].name), {i, places[i]}, &reference[i] == classes});
      if (is_named || reference.size() == 1) continue;
      notify(notice_, "output '{}' is compared with '{}', by their places", reference[i].name,
             other[places[i]].name);
    }
    if (reference.size() == other.size()) return;
    const std::string both = fmt::format("the reference gives {}, and the other model {}",
                                         evaluation::listed(reference), evaluation::listed(other));
    require<InputError>(!outputs_.empty() || truth_ || boxes_, "no outputs can be paired: {}",
                        both);
    notify(notice_, "only outputs of the same name are compared: {}", both);
  }

  void keep_if_among_worst(SampleDifference summary, const OfBoth<ModelRun>& runs) {
    constexpr int64_t kWorstSamples = 10;
    const auto place = std::ranges::upper_bound(
        worst_, summary.sqnr_db, {}, [](const WorstSample& each) { return each.summary.sqnr_db; });
    if (place - worst_.begin() == kWorstSamples) return;
    WorstSample& sample = *worst_.insert(place, {std::move(summary)});
    if (const auto image = evaluation::image_in(runs.reference)) {
      sample.summary.thumbnail = evaluation::thumbnail(
          *image, models_.reference.image.channel_order.value_or(ChannelOrder::kRgb));
    }
    for (const size_t side : {0, 1}) {
      const auto* classes =
          evaluation::find_class_output(runs[side].outputs, options_.class_output);
      if (classes != nullptr && !boxes_) {
        sample.summary.top1[side] = only(evaluation::top_classes(*classes));
      }
      if (!options_.layers) continue;
      for (const TensorView& input : runs[side].inputs) {
        sample.inputs[side].emplace(input.name, copy_tensor(input));
      }
    }
    if (std::ssize(worst_) > kWorstSamples) worst_.pop_back();
  }

  void summarize(const Output& output) {
    OutputDifference& summary = report_.outputs.emplace_back(output.total.summary(output.name));
    if (boxes_) summary.top1_agreement.reset();
    if (output.has_the_classes) report_.top1_agreement = summary.top1_agreement;
    const auto tell = [&](int64_t samples, std::string_view fault) {
      if (samples == 0) return;
      notify(notice_, "output '{}' has {} on {} of {}, which counts as no agreement", output.name,
             fault, samples, counted(report_.samples, "sample"));
    };
    tell(summary.non_finite_samples.reference, "NaN or infinity in the reference");
    tell(summary.non_finite_samples.other, "NaN or infinity in the other model");
    tell(summary.reshaped_samples, "another shape in the other model");
  }

  /// On those of the worst samples that have the shapes of the first, and so need only one plan.
  evaluation::Trace trace(size_t side) const {
    const auto shape = [](const auto& input) { return input.second.shape; };
    std::vector<evaluation::Feeds> samples;
    for (const WorstSample& sample : worst_) {
      const auto is_alike = [&](size_t each) {
        return std::ranges::equal(sample.inputs[each], worst_[0].inputs[each], {}, shape, shape);
      };
      if (is_alike(0) && is_alike(1)) samples.push_back(sample.inputs[side]);
    }
    return in_context(report_.models[side],
                      [&] { return evaluation::trace_model(models_[side], samples); });
  }

  /// The rest of the report is worth having without them.
  void find_layers() {
    try {
      const evaluation::Trace reference = trace(0), other = trace(1);
      report_.layers = evaluation::compare_layers(reference, other);
      if (report_.layers.empty()) notice_("no layer has a counterpart in the other model");
      if (reference.is_partial || other.is_partial) {
        notice_(
            "layers are compared only up to the first shape or branch that depends on the data");
      }
    } catch (const Error& error) {
      notify(notice_, "the layers could not be compared: {}", error.what());
    }
  }

  const OfBoth<EvaluatedModel> models_;
  const EvaluateOptions options_;
  EvaluationReport report_;
  const NoticeHandler notice_ = [this](std::string_view text) {
    notify(options_.on_notice, report_.notices.emplace_back(text));
  };
  std::optional<evaluation::Truth> truth_;
  std::optional<evaluation::LabelScorer> labels_;
  std::optional<evaluation::BoxScorer> boxes_;
  std::vector<Output> outputs_;
  /// The worst comes first.
  std::vector<WorstSample> worst_;
};

Evaluator::Evaluator(OfBoth<EvaluatedModel> models, EvaluateOptions options)
    : impl_(std::make_unique<Impl>(std::move(models), std::move(options))) {}
Evaluator::~Evaluator() = default;

void Evaluator::expect(const std::filesystem::path& file) { impl_->expect(file); }

void Evaluator::add(const std::string& name, const std::filesystem::path& file,
                    const OfBoth<ModelRun>& runs) {
  in_context(name, [&] { impl_->add(name, file, runs); });
}

EvaluationReport Evaluator::finish() { return impl_->finish(); }

SessionOptions reference_options(const SessionOptions& other) {
  return {.threads = other.threads,
          .shapes = other.shapes,
          .on_notice = other.on_notice,
          .perf_profile = other.perf_profile,
          .cache_dir = other.cache_dir,
          .extra_outputs = other.extra_outputs,
          .seed = other.seed};
}

ImageSettings image_settings_for(const ImageSettings& stored, const ImageSettings& of_peer,
                                 const ImageSettings& given) {
  return overridden(stored != ImageSettings{} ? stored : of_peer, given);
}

std::vector<TensorInfo> inputs_for(std::span<const TensorInfo> own,
                                   std::span<const TensorInfo> of_peer) {
  const auto can_be_equal = [](int64_t a, int64_t b) {
    return a == b || a == kDynamic || b == kDynamic;
  };
  std::vector<TensorInfo> inputs(own.begin(), own.end());
  const std::vector<size_t> places = counterparts(of_peer, own);
  for (size_t i = 0; i < inputs.size() && own.size() == of_peer.size(); ++i) {
    std::vector<int64_t>& shape = inputs[i].shape;
    const std::vector<int64_t>& theirs = of_peer[places[i]].shape;
    if (!std::ranges::equal(shape, theirs, can_be_equal)) continue;
    std::ranges::transform(shape, theirs, shape.begin(), std::ranges::max);
  }
  return inputs;
}

}  // namespace edgewise
