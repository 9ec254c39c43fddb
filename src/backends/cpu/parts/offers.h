#pragma once

#include "program/backend.h"

namespace edgewise::cpu {

/// For a step whose first `inputs` inputs have the shape of its output: a candidate for each layout
/// in which one of them may arrive, with all of them and the output in that layout.
inline std::vector<Candidate> in_offered_layouts(const Request& request, size_t inputs) {
  std::vector<Candidate> candidates;
  for (size_t offered = 0; offered < inputs; ++offered) {
    for (const Layout& layout : request.offers[offered]) {
      const auto has_it = [&](const Candidate& c) { return c.step.output().layout == layout; };
      if (std::ranges::any_of(candidates, has_it)) continue;
      Candidate& candidate = candidates.emplace_back(Candidate{request.step});
      candidate.step.outputs[0].layout = layout;
      for (size_t i = 0; i < inputs; ++i) {
        candidate.step.inputs[i].layout = layout;
        candidate.overwritable.push_back(i);
      }
    }
  }
  return candidates;
}

}  // namespace edgewise::cpu
