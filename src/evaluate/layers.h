// Where within a model the error enters.
#pragma once

#include "evaluate/trace.h"

namespace edgewise::evaluation {

/// The layers of the reference that have a counterpart in the other model. Rewriting and quantizing
/// rename, fuse and rescale layers, so they are paired by their values, and names only tip a
/// balance.
std::vector<LayerDifference> compare_layers(const Trace& reference, const Trace& other);

}  // namespace edgewise::evaluation
