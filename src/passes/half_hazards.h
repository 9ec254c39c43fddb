// Which nodes float16 cannot be trusted with. Every runtime and target that computes in it asks
// here.
#pragma once

#include "graph/graph.h"

namespace edgewise {

/// Why a node stays in float32. Of several reasons, it has the last.
enum class HalfHazard : uint8_t {
  kNone,
  kLargeMask,    ///< It makes or reads an attention mask that is beyond float16.
  kLargeResult,  ///< A value may overflow, and would stay as large until it is clipped or output.
  kTooCoarse,    ///< It needs more than 11 bits, as an angle or a large integer does.
  kTooSmall,     ///< A value may vanish, and it or a later node would magnify the loss.
  kTooLarge,     ///< A value may overflow, and it or a later node would scale that down.
};

/// For each node. A value between two nodes that both have one must stay in float32 as well.
std::vector<HalfHazard> find_half_hazards(const Graph& graph);

/// Whether a device may still take the node, if its 16-bit floats saturate and its outputs are
/// checked.
inline bool may_saturate(HalfHazard hazard) { return hazard <= HalfHazard::kLargeResult; }

/// Such as "its values may be too large for 16-bit floats".
std::string_view describe(HalfHazard hazard);

}  // namespace edgewise
