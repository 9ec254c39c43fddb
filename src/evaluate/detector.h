// Reads boxes from the outputs of a detector.
#pragma once

#include "edgewise/evaluate.h"
#include "evaluate/box.h"

namespace edgewise::evaluation {

/// Throws InputError if no form fits.
DetectorForm recognise_detector(std::span<const TensorView> outputs);

/// The best hundred boxes of one image, best first, in the pixels of an input of size `frame`.
/// Throws InputError unless the outputs have that form.
std::vector<Detection> decode_boxes(std::span<const TensorView> outputs, DetectorForm form,
                                    const ImageSize& frame, const EvaluateOptions& options);

}  // namespace edgewise::evaluation
