// Finds the tensors whose channels equalization may scale.
#pragma once

#include "quantize/placement.h"

namespace edgewise::quant {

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
