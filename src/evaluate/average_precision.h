// COCO's mean average precision, for boxes of any area.
#pragma once

#include <functional>

#include "evaluate/truth.h"

namespace edgewise::evaluation {

/// What a model found in one image, in its pixels, with the best first.
struct Scene {
  const TruthEntry* truth = nullptr;
  std::vector<Detection> found;
};

/// `category_of` gives the id for a class of the model's, or nothing if there is none. Equal scores
/// rank in the order of `scenes`, which must hold an annotation that is no crowd.
DetectionScore average_precision(std::span<const Scene> scenes,
                                 const std::function<std::optional<int64_t>(int64_t)>& category_of);

}  // namespace edgewise::evaluation
