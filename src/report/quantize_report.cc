// What quantizing did to each layer.
#include <fmt/ranges.h>

#include <map>

#include "formats/timings/json.h"
#include "report/table.h"

namespace edgewise {

EDGEWISE_JSON_FIELDS(InputReport, name, min, max, mean)
EDGEWISE_JSON_FIELDS(OutputReport, name, sqnr_db)
EDGEWISE_JSON_FIELDS(LayerReport, name, nodes, op, precision, activation_bits, weight_bits, sqnr_db,
                     clipped_share, macs, reason)
EDGEWISE_JSON_FIELDS(FloatPartReport, name, op, macs, reason)
EDGEWISE_JSON_FIELDS(TableReport, name, weights, weight_bits, reason)
EDGEWISE_JSON_FIELDS(QuantizeReport, samples, held_out_samples, output_sqnr_db, macs,
                     int8_mac_share, float_bytes, bytes, float_ms, quantized_ms, inputs, outputs,
                     layers, tables, float_parts)

namespace {

/// page/quantize.html with its style, joined by the build.
constexpr std::string_view kQuantizePage =
#include "quantize_page.inc"
    ;

bool is_raised(const LayerReport& layer) {
  return layer.activation_bits > 8 || layer.weight_bits > 8;
}

Table input_table(const QuantizeReport& report) {
  Table table;
  for (const auto& [name, min, max, mean] : report.inputs) {
    table.add({{"input", name},
               {"min", fmt::format("{:.4g}", min), kRight},
               {"max", fmt::format("{:.4g}", max), kRight},
               {"mean", fmt::format("{:.4g}", mean), kRight}});
  }
  return table;
}

Table output_table(const QuantizeReport& report) {
  Table table;
  for (const auto& [name, sqnr_db] : report.outputs)
    table.add({{"output", name}, {"SQNR dB", fixed(sqnr_db, 1), kRight}});
  return table;
}

/// On a page, each layer has its nodes as a tooltip, and a bar for its SQNR.
Table layer_table(const QuantizeReport& report, bool on_page) {
  constexpr double kLongestBarDb = 60, kPixelsPerDb = 4;
  Table table;
  for (const LayerReport& layer : report.layers) {
    TableRow row = {{"layer", layer.name},
                    {"op", layer.op},
                    {"precision", layer.precision},
                    {"SQNR dB", fixed(layer.sqnr_db, 1), kRight}};
    if (on_page) {
      const std::string nodes = fmt::to_string(fmt::join(layer.nodes, ", "));
      row[0].html = fmt::format(R"(<span title="{}">{}</span>)", escaped_html(nodes),
                                escaped_html(layer.name));
      row.emplace_back("", "").html =
          fmt::format(R"(<span class="bar {}" style="width: {:.0f}px"></span>)",
                      is_raised(layer) ? "copy" : "quantize",
                      kPixelsPerDb * std::clamp(layer.sqnr_db, 0.0, kLongestBarDb));
    }
    table.add(row, {{"clipped", percent(layer.clipped_share, 3), kRight},
                    {"MMAC", millions(layer.macs), kRight}});
  }
  return table;
}

/// All that has more bits than were asked for, with one row for each reason.
Table reason_table(const QuantizeReport& report) {
  struct Group {
    std::string first;
    int64_t count = 0;
    int64_t macs = 0;
  };
  std::map<std::string, Group> by_reason;
  const auto add = [&](const std::string& name, int64_t macs, const std::string& reason) {
    if (reason.empty()) return;
    Group& group = by_reason.try_emplace(reason, Group{name}).first->second;
    ++group.count;
    group.macs += macs;
  };
  for (const LayerReport& layer : report.layers) add(layer.name, layer.macs, layer.reason);
  for (const FloatPartReport& part : report.float_parts) add(part.name, part.macs, part.reason);
  for (const TableReport& each : report.tables) add(each.name, 0, each.reason);
  Table table;
  for (const auto& [reason, group] : by_reason) {
    table.add({{"not in int8", group.count == 1
                                   ? group.first
                                   : fmt::format("{} and {} more", group.first, group.count - 1)},
               {"MMAC", millions(group.macs), kRight},
               {"because", reason}});
  }
  return table;
}

std::string change(double before, double after, std::string_view unit) {
  return fmt::format("{:.3g} {} in float, {:.3g} {} now", before, unit, after, unit);
}

std::string size_change(const QuantizeReport& report) {
  return change(report.float_bytes / 1e6, report.bytes / 1e6, "MB");
}

std::string time_change(const QuantizeReport& report) {
  if (!report.float_ms || !report.quantized_ms) return "not measured for this target";
  return change(*report.float_ms, *report.quantized_ms, "ms") + ", on this machine";
}

std::string page_figures(const QuantizeReport& report) {
  const auto figure = [](std::string_view title, std::string_view value, std::string_view detail) {
    return fmt::format(
        R"(<div><span class="note">{}</span><b>{}</b><span class="note">{}</span></div>)", title,
        value, detail);
  };
  const std::string held_out = counted(report.held_out_samples, "held-out sample");
  const auto raised = std::ranges::count_if(report.layers, is_raised);
  return figure("Output SQNR", fixed(report.output_sqnr_db, 1) + " dB",
                fmt::format("on {} of {}", held_out, report.samples)) +
         figure("In int8", percent(report.int8_mac_share),
                "of " + millions(report.macs) + " MMAC") +
         figure("Layers", std::to_string(report.layers.size()),
                fmt::format("{} with more than 8 bits", raised)) +
         figure("Size", percent(static_cast<double>(report.bytes) / report.float_bytes),
                size_change(report)) +
         figure("Time",
                report.float_ms && report.quantized_ms
                    ? percent(*report.quantized_ms / *report.float_ms)
                    : "-",
                time_change(report));
}

}  // namespace

std::string quantize_table(const QuantizeReport& report) {
  const std::string reasons = reason_table(report).text();
  return fmt::format(
      "{}\n{}{}\n{}\noutput SQNR {:.1f} dB on {}\ncalibrated or checked on {}; {} of {} MMAC in "
      "int8\nsize: {}\ntime: {}\n",
      layer_table(report, /*on_page=*/false).text(), reasons.empty() ? "" : reasons + '\n',
      input_table(report).text(), output_table(report).text(), report.output_sqnr_db,
      counted(report.held_out_samples, "held-out sample"), counted(report.samples, "sample"),
      percent(report.int8_mac_share), millions(report.macs), size_change(report),
      time_change(report));
}

std::string quantize_json(const QuantizeReport& report) { return dump(report, 2) + '\n'; }

std::string quantize_page(const QuantizeReport& report, std::string_view model) {
  std::string page(kQuantizePage);
  const auto fill = [&](std::string_view mark, const std::string& html) {
    page.replace(page.find(mark), mark.size(), html);
  };
  fill("{{model}}", escaped_html(model));
  fill("{{figures}}", page_figures(report));
  fill("{{inputs}}", input_table(report).html());
  fill("{{outputs}}", output_table(report).html());
  fill("{{reasons}}", reason_table(report).html());
  fill("{{layers}}", layer_table(report, /*on_page=*/true).html());
  return page;
}

}  // namespace edgewise
