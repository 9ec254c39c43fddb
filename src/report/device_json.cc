#include "report/device_report.h"
#include "report/json.h"

namespace edgewise {
namespace {

using report::Json;
using report::or_null;

constexpr int kVersion = 1;

Json spread_json(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"p10", spread->p10}, {"p50", spread->p50}, {"p90", spread->p90}};
}

Json totals_json(const DeviceProfile& profile) {
  return {{"source", profile.format},
          {"samples", or_null(profile.samples)},
          {"emulated", profile.emulated},
          {"wall_ms", spread_json(profile.wall_ms)},
          {"cycles", spread_json(profile.cycles)}};
}

Json timers_json(const std::vector<DeviceEvent>& timers) {
  Json list = Json::array();
  for (const auto& [name, ms] : timers) list.push_back({{"name", name}, {"ms", spread_json(ms)}});
  return list;
}

Json side_json(const DeviceSide& side) {
  Json json = {{"name", side.name}};
  json.update(totals_json(side.profile));
  return json;
}

Json gap_json(const CycleGap& gap) {
  return {{"kind", name_of(gap.kind)},
          {"a_cycles", gap.a},
          {"b_cycles", gap.b},
          {"gap_cycles", gap.cycles()}};
}

}  // namespace

std::string device_report_json(const DeviceProfile& profile) {
  Json json = {{"format", "edgewise-device-report"}, {"version", kVersion}};
  json.update(totals_json(profile));
  json["warnings"] = profile.warnings;
  json["kinds"] = Json::array();
  json["operators"] = Json::array();
  for (const KindCycles& sum : cycles_by_kind(profile)) {
    json["kinds"].push_back(
        {{"kind", name_of(sum.kind)}, {"operators", sum.operators}, {"cycles", sum.cycles}});
  }
  for (const auto& [name, cycles] : profile.operators) {
    json["operators"].push_back({{"name", name},
                                 {"kind", name_of(kind_of_operator(name))},
                                 {"cycles", spread_json(cycles)}});
  }
  json["timers"] = timers_json(profile.timers);
  json["loading"] = timers_json(profile.loading);
  return report::dump(json, 2);
}

std::string device_comparison_json(const DeviceComparison& comparison) {
  constexpr std::string_view kVerdicts[] = {"too few runs", "no difference", "slower", "faster"};
  Json kinds = Json::array(), operators = kinds;
  for (const CycleGap& gap : comparison.kinds) kinds.push_back(gap_json(gap));
  for (const CycleGap& gap : comparison.operators) {
    Json& entry = operators.emplace_back(gap_json(gap));
    entry["a"] = gap.name_a.empty() ? Json() : Json(gap.name_a);
    entry["b"] = gap.name_b.empty() ? Json() : Json(gap.name_b);
  }
  return report::dump({{"format", "edgewise-device-comparison"},
                       {"version", kVersion},
                       {"a", side_json(comparison.a)},
                       {"b", side_json(comparison.b)},
                       {"verdict", kVerdicts[static_cast<size_t>(comparison.verdict)]},
                       {"wall_ratio", or_null(comparison.wall_ratio)},
                       {"cycle_ratio", or_null(comparison.cycle_ratio)},
                       {"warnings", comparison.warnings},
                       {"kinds", kinds},
                       {"operators", operators}},
                      2);
}

}  // namespace edgewise
