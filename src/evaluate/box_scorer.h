// How well two detectors agree with each other, and with the truth.
#pragma once

#include "evaluate/average_precision.h"

namespace edgewise::evaluation {

class BoxScorer {
 public:
  /// `truth` may be null. All three must outlive it.
  BoxScorer(Truth* truth, const OfBoth<EvaluatedModel>& models, const EvaluateOptions& options)
      : truth_(truth), models_(models), options_(options) {}

  void add(const std::filesystem::path& file, const OfBoth<ModelRun>& runs);
  void finish(EvaluationReport& report, const NoticeHandler& notice);

 private:
  void settle_forms(const OfBoth<ModelRun>& runs);
  /// In the pixels of `image`, or without one, as shares of the input.
  std::vector<Detection> boxes_of(size_t side, const ModelRun& run, const TruthEntry* image) const;
  /// Under the numbering of classes that fits best. The `favourite` stays unless it is far worse.
  DetectionScore score(size_t side, const DetectionScore* favourite) const;

  Truth* truth_;
  const OfBoth<EvaluatedModel>& models_;
  const EvaluateOptions& options_;
  OfBoth<DetectorForm> forms_;
  OfBoth<std::vector<Scene>> scenes_;
  int64_t confident_boxes_ = 0, kept_boxes_ = 0;
};

}  // namespace edgewise::evaluation
