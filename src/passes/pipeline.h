#pragma once

#include "passes/rewriter.h"

namespace edgewise {

struct Pass {
  /// Offers each node to `rules`, and merges the views that they leave on top of each other.
  static Pass of(std::string_view name, std::vector<Rule> rules);

  std::string_view name;
  std::function<Graph(Graph)> run;
};

/// Runs them in order, with the verifier after each.
Graph run_passes(Graph graph, std::span<const Pass> passes);

/// The passes that give equivalent models the same graph, whatever the target is.
std::span<const Pass> canonical_passes();

inline Graph canonicalize(Graph graph) { return run_passes(std::move(graph), canonical_passes()); }

}  // namespace edgewise
