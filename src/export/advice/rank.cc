#include <algorithm>
#include <set>

#include "export/advice/advice.h"

namespace edgewise::advice {
namespace {

/// Below this share of a run, a cost model says nothing.
constexpr double kLeastShare = 0.002;

bool is_graver(const Finding& a, const Finding& b) {
  return std::pair(a.effect, -a.cost_ms.value_or(0)) < std::pair(b.effect, -b.cost_ms.value_or(0));
}

}  // namespace

void rank(Advice& advice) {
  std::ranges::stable_sort(advice.findings, is_graver);
  std::vector<Finding> joined;
  for (Finding& finding : advice.findings) {
    const auto same = std::ranges::find_if(joined, [&](const Finding& other) {
      return other.reason == finding.reason && other.cure == finding.cure;
    });
    if (same == joined.end()) {
      joined.push_back(std::move(finding));
      continue;
    }
    same->nodes.insert(same->nodes.end(), finding.nodes.begin(), finding.nodes.end());
    if (finding.cost_ms) same->cost_ms = same->cost_ms.value_or(0) + *finding.cost_ms;
  }
  for (Finding& finding : joined) {
    std::set<std::string> seen;
    std::erase_if(finding.nodes,
                  [&](const std::string& name) { return !seen.insert(name).second; });
  }
  std::erase_if(joined, [&](const Finding& finding) {
    return finding.effect == Finding::Effect::kSlowRun && finding.cost_ms &&
           *finding.cost_ms <= kLeastShare * advice.estimated_ms;
  });
  std::ranges::stable_sort(joined, is_graver);
  advice.findings = std::move(joined);
}

}  // namespace edgewise::advice
