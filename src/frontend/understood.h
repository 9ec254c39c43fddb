// What the lowerings understand of a node. All else is refused, so that nothing is ignored.
#pragma once

#include "formats/onnx/model.h"

namespace edgewise::onnx {

inline constexpr int64_t kOldestOpset = 7;
/// The last one whose operators have been read against their lowerings.
inline constexpr int64_t kNewestOpset = 29;

/// Throws if the version of the node's operator is not implemented. `owner` is the model or the
/// function that holds the node, and `opset` the version of ONNX's own operators there.
void check_version(const Node& node, const Model& owner, int64_t opset);

/// Throws if the node has an attribute or an input that its built-in operator does not take.
void check_understood(const Node& node, int64_t opset);

/// Throws if the call gives an attribute that `function` does not declare.
void check_call(const Node& call, const Model& function);

}  // namespace edgewise::onnx
