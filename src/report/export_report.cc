#include <fmt/core.h>

#include <algorithm>

#include "edgewise/report.h"
#include "report/json.h"
#include "report/table.h"

namespace edgewise {
namespace {

using report::Json;

Json export_json_of(const std::vector<std::filesystem::path>& paths) {
  Json names = Json::array();
  for (const std::filesystem::path& path : paths) names.push_back(path.string());
  return names;
}

Json export_json_of(const ExportReport::LoadProxies& proxies) {
  return {{"operators", proxies.operators},
          {"largest_batch", proxies.largest_batch},
          {"depth", proxies.depth}};
}

Json export_json_of(const ExportVariant& variant) {
  Json json = {{"name", variant.name}, {"files", export_json_of(variant.files)}};
  const auto add = [&](const char* key, const auto& figure) {
    if (figure) json[key] = *figure;
  };
  add("estimated_ms", variant.estimated_ms);
  add("transposes", variant.transposes);
  add("device_ms", variant.device_ms);
  add("device_cycles", variant.device_cycles);
  if (const auto& compiled = variant.compiled) {
    json["compiled"] = !compiled->failure.empty()
                           ? Json{{"accepted", false}, {"failure", compiled->failure}}
                           : Json{{"accepted", compiled->accepted},
                                  {"rejected", compiled->rejected},
                                  {"transposes", compiled->transposes},
                                  {"traffic_bytes", compiled->traffic_bytes}};
  }
  return json;
}

std::vector<std::string> compiled_cells(const std::optional<ExportVariant::Compiled>& compiled) {
  if (!compiled) return {"not tried", "", ""};
  if (!compiled->failure.empty()) return {"failed", "", ""};
  if (!compiled->accepted)
    return {fmt::format("rejects {}", counted(compiled->rejected.size(), "node")), "", ""};
  return {"accepts", fmt::format("{}", compiled->transposes),
          fmt::format("{:.3f}", static_cast<double>(compiled->traffic_bytes) / 1e6)};
}

std::string variants_table(const ExportReport& report) {
  constexpr Align kRight = Align::kRight;
  const bool is_compiled = std::ranges::any_of(
      report.variants, [](const ExportVariant& v) { return v.compiled.has_value(); });
  const bool is_timed = report.chosen_by == "profile";
  std::vector<Column> columns = {{"variant"}, {"estimated ms", kRight}, {"transposes", kRight}};
  if (is_compiled)
    columns.insert(columns.end(),
                   {{"compiler"}, {"its transposes", kRight}, {"traffic MB", kRight}});
  if (is_timed) columns.push_back({"on the device", kRight});

  Table table(std::move(columns));
  for (const ExportVariant& v : report.variants) {
    std::vector<std::string> cells = {v.name,
                                      v.estimated_ms ? fmt::format("{:.3f}", *v.estimated_ms) : "",
                                      v.transposes ? fmt::format("{}", *v.transposes) : ""};
    if (is_compiled) std::ranges::move(compiled_cells(v.compiled), std::back_inserter(cells));
    if (is_timed) cells.emplace_back();
    if (v.device_ms) cells.back() = fmt::format("{:.3f} ms", *v.device_ms);
    if (v.device_cycles) cells.back() = fmt::format("{:.0f} cycles", *v.device_cycles);
    table.add_row(std::move(cells));
  }
  return table.text();
}

std::string proxies_table(const ExportReport& report) {
  Table table({{"slows the first load"}, {"before", Align::kRight}, {"after", Align::kRight}});
  const auto add = [&](const char* name, int64_t ExportReport::LoadProxies::*member) {
    table.add_row(
        {name, std::to_string(*report.before.*member), std::to_string(*report.after.*member)});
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
               {"files", export_json_of(report.files)},
               {"variants", Json::array()}};
  for (const ExportVariant& variant : report.variants)
    json["variants"].push_back(export_json_of(variant));
  if (!report.soc.empty()) json["soc"] = report.soc;
  if (!report.compiler.empty()) json["compiler"] = report.compiler;
  if (report.before && report.after) {
    json["before"] = export_json_of(*report.before);
    json["after"] = export_json_of(*report.after);
    json["renamed"] = Json::object();
    for (const auto& [name, exported_name] : report.renamed) json["renamed"][name] = exported_name;
  }
  return report::dump(json, 2);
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
