#pragma once

#include "quantize/runner.h"
#include "quantize/subject.h"

namespace edgewise::quant {

/// Edits that keep the function, but scale the channels of quantized tensors to similar ranges,
/// with the inverse factors in the weights that read them. This is cross-layer equalization where a
/// layer makes the tensor, and outlier smoothing where a normalization does. The factors join the
/// producer's own weights where its activation allows, and otherwise are a Mul after it.
Edits equalize(const Subject& subject, const Placement& placement, const Context& context);

struct GroupMember {
  size_t point;
  Channels channels;
  /// Its operands bring the factors. Otherwise they must be applied here.
  bool inherits;
};

/// QDQ points whose channels can be scaled by one set of factors, with the inverse going into the
/// weights of the layers that read them. A factor passes through pools, gates and residual sums,
/// so those tie their operand to their result.
using ChannelGroup = std::vector<GroupMember>;

/// Leaves out the groups that have a reader which could not undo the factors.
std::vector<ChannelGroup> find_channel_groups(const Placement& placement);

/// Whether the node's activation has f(s * x) = s * f(x) for positive s.
bool has_homogeneous_activation(const Node& node);

}  // namespace edgewise::quant
