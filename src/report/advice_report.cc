#include <fmt/ranges.h>

#include "formats/timings/json.h"
#include "report/text.h"

namespace edgewise {
namespace {

/// In the order of the enumerations.
struct Words {
  const char* key;
  const char* text;
};
constexpr Words kEffects[] = {{"refused", "will not run as written"},
                              {"wrong-results", "may give wrong results"},
                              {"slow-load", "may load slowly"},
                              {"slow-run", "may run slowly"}};
constexpr Words kRemedies[] = {{"export", "This is exact, and `edgewise export` does it."},
                               {"edit", "This needs an edit, but no retraining."},
                               {"retrain", "This needs retraining."}};

std::string node_list(std::span<const std::string> nodes) {
  constexpr size_t kShown = 4;
  if (nodes.size() <= kShown) return fmt::to_string(fmt::join(nodes, ", "));
  return fmt::format("{} and {} more", fmt::join(nodes.first(kShown), ", "), nodes.size() - kShown);
}

std::string paragraph(const Finding& finding, size_t number, double total_ms) {
  const std::string weight = finding.cost_ms
                                 ? fmt::format("about {} ms", format_ms(*finding.cost_ms, total_ms))
                                 : kEffects[static_cast<size_t>(finding.effect)].text;
  return fmt::format("\n{}. {}: {}\n", number, finding.kind, weight) +
         labelled("  at", node_list(finding.nodes)) + labelled("  why", finding.reason) +
         labelled("  cure",
                  finding.cure + ' ' + kRemedies[static_cast<size_t>(finding.remedy)].text) +
         labelled("  source", finding.source);
}

}  // namespace

std::string advice_text(const Advice& advice, size_t most) {
  std::string text =
      fmt::format("{} for {} ({}). The cost model estimates {} ms a run; nothing was timed.\n",
                  counted(advice.findings.size(), "finding"), advice.target, advice.device,
                  format_ms(advice.estimated_ms, advice.estimated_ms));
  for (const std::string& note : advice.notes) text += labelled("note", note);
  const size_t shown = std::min(most, advice.findings.size());
  for (size_t i = 0; i < shown; ++i)
    text += paragraph(advice.findings[i], i + 1, advice.estimated_ms);
  if (shown < advice.findings.size()) {
    text += fmt::format("\n{} more; --top {} shows all.\n", advice.findings.size() - shown,
                        advice.findings.size());
  }
  return text;
}

void to_json(Json& json, Finding::Effect effect) {
  json = kEffects[static_cast<size_t>(effect)].key;
}
void to_json(Json& json, Finding::Remedy remedy) {
  json = kRemedies[static_cast<size_t>(remedy)].key;
}
EDGEWISE_JSON_FIELDS(Finding, kind, effect, cost_ms, nodes, reason, source, cure, remedy)
EDGEWISE_JSON_FIELDS(Advice, target, device, estimated_ms, notes, findings)

std::string advice_json(const Advice& advice) {
  return dump(merged({{"version", 1}}, advice), 2) + '\n';
}

}  // namespace edgewise
