
#include "formats/timings/json.h"
#include "report/table.h"

namespace edgewise {

EDGEWISE_JSON_FIELDS(ExportReport::LoadProxies, operators, largest_batch, depth)
EDGEWISE_JSON_FIELDS(ExportVariant::Compiled, accepted, rejected, transposes, traffic_bytes)

namespace {

Json variant_json(const ExportVariant& variant) {
  Json json = {{"name", variant.name}, {"files", variant.files}};
  const auto add = [&](const char* key, const auto& figure) {
    if (figure) json[key] = *figure;
  };
  add("estimated_ms", variant.estimated_ms);
  add("transposes", variant.transposes);
  add("device_ms", variant.device_ms);
  add("device_cycles", variant.device_cycles);
  add("compiled", variant.compiled);
  if (variant.compiled && !variant.compiled->failure.empty()) {
    json["compiled"] = {{"accepted", false}, {"failure", variant.compiled->failure}};
  }
  return json;
}

TableRow compiled_cells(const std::optional<ExportVariant::Compiled>& compiled) {
  const bool accepts = compiled && compiled->failure.empty() && compiled->accepted;
  const std::string verdict = !compiled                    ? "not tried"
                              : !compiled->failure.empty() ? "failed"
                              : accepts                    ? "accepts"
                                        : "rejects " + counted(compiled->rejected.size(), "node");
  return {{"compiler", verdict},
          {"its transposes", accepts ? std::to_string(compiled->transposes) : "", kRight},
          {"traffic MB", accepts ? fixed(compiled->traffic_bytes / 1e6, 3) : "", kRight}};
}

std::string variants_table(const ExportReport& report) {
  const bool is_compiled = std::ranges::any_of(
      report.variants, [](const ExportVariant& v) { return v.compiled.has_value(); });
  Table table;
  for (const ExportVariant& v : report.variants) {
    TableRow checks = is_compiled ? compiled_cells(v.compiled) : TableRow();
    if (v.device_ms) checks.emplace_back("on the device", fixed(*v.device_ms, 3) + " ms", kRight);
    if (v.device_cycles)
      checks.emplace_back("on the device", fixed(*v.device_cycles, 0) + " cycles", kRight);
    table.add({{"variant", v.name},
               {"estimated ms", v.estimated_ms ? fixed(*v.estimated_ms, 3) : "", kRight},
               {"transposes", v.transposes ? std::to_string(*v.transposes) : "", kRight}},
              checks);
  }
  return table.text();
}

std::string proxies_table(const ExportReport& report) {
  Table table;
  const auto add = [&](const char* name, int64_t ExportReport::LoadProxies::*member) {
    table.add({{"slows the first load", name},
               {"before", std::to_string(*report.before.*member), kRight},
               {"after", std::to_string(*report.after.*member), kRight}});
  };
  add("operators", &ExportReport::LoadProxies::operators);
  add("largest batch", &ExportReport::LoadProxies::largest_batch);
  add("depth", &ExportReport::LoadProxies::depth);
  return table.text();
}

}  // namespace

std::string export_json(const ExportReport& report) {
  Json json = {{"target", report.target},
               {"chosen", report.chosen},
               {"chosen_by", report.chosen_by},
               {"files", report.files},
               {"variants", Json::array()}};
  for (const ExportVariant& variant : report.variants)
    json["variants"].push_back(variant_json(variant));
  if (!report.soc.empty()) json["soc"] = report.soc;
  if (!report.compiler.empty()) json["compiler"] = report.compiler;
  if (report.before && report.after) {
    json["before"] = *report.before;
    json["after"] = *report.after;
    json["renamed"] = Json::object();
    for (const auto& [name, exported_name] : report.renamed) json["renamed"][name] = exported_name;
  }
  return dump(json, 2) + '\n';
}

std::string export_table(const ExportReport& report) {
  std::string text = variants_table(report);
  if (report.before && report.after) text += '\n' + proxies_table(report);
  text += fmt::format("\nchose '{}' by the {}{}\n", report.chosen, report.chosen_by,
                      report.chosen_by == "profile" ? "s" : "; nothing was timed on a device");
  for (const std::filesystem::path& file : report.files)
    text += fmt::format("wrote {}\n", without_controls(file.string()));
  return text;
}

}  // namespace edgewise
