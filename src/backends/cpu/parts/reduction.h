#pragma once

#include "base/loop_nest.h"
#include "program/backend.h"

namespace edgewise::cpu {

/// The loops of a reduction in which either the elements of a row, or the rows, are adjacent.
/// Operand 0 of the loops is the output.
struct Reduction {
  /// A candidate for each offered layout, with its results in the order of its rows.
  static std::vector<Candidate> propose(const Request& request);
  static std::optional<Reduction> of(const Step& step);

  LoopNest outer;
  Loop results;
  Mode elements;
};

}  // namespace edgewise::cpu
