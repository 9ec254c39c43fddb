#include "report/quantize_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/json.h"
#include "report/step_text.h"
#include "report/table.h"

namespace edgewise {
namespace {

/// page/quantize.html with its style, joined by the build.
constexpr std::string_view kQuantizePage =
#include "quantize_page.inc"
    ;

std::string decibels(double value) { return fmt::format("{:.1f}", value); }
std::string clipped(const LayerReport& layer) {
  return fmt::format("{:.3f}%", 100 * layer.clipped_share);
}
std::string int8_share(const QuantizeReport& report) {
  return fmt::format("{:.1f}%", 100 * report.int8_mac_share);
}

std::string significant(double value) { return fmt::format("{:.4g}", value); }
std::string held_out(const QuantizeReport& report) {
  return counted(report.held_out_samples, "held-out sample");
}

bool is_raised(const LayerReport& layer) {
  return layer.activation_bits > 8 || layer.weight_bits > 8;
}

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : without_controls(text)) {
    const bool is_markup = std::string_view("<>&\"'{").find(c) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

std::string page_figures(const QuantizeReport& report) {
  const auto figure = [](std::string_view title, std::string_view value, std::string_view detail) {
    return fmt::format(
        R"(<div><span class="note">{}</span><b>{}</b><span class="note">{}</span></div>)", title,
        value, detail);
  };
  return figure("Output SQNR", decibels(report.output_sqnr_db) + " dB",
                fmt::format("on {} of {}", held_out(report), report.samples)) +
         figure("In int8", int8_share(report), "of " + millions(report.macs) + " MMAC") +
         figure("Layers", std::to_string(report.layers.size()),
                fmt::format("{} with more than 8 bits",
                            std::ranges::count_if(report.layers, is_raised)));
}

std::string page_inputs(const QuantizeReport& report) {
  std::string rows;
  for (const InputReport& input : report.inputs) {
    rows += fmt::format("<tr><td class=\"text\">{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                        escaped(input.name), significant(input.min), significant(input.max),
                        significant(input.mean));
  }
  return rows;
}

std::string page_outputs(const QuantizeReport& report) {
  std::string rows;
  for (const OutputReport& output : report.outputs) {
    rows += fmt::format("<tr><td class=\"text\">{}</td><td>{}</td></tr>\n", escaped(output.name),
                        decibels(output.sqnr_db));
  }
  return rows;
}

std::string page_rows(const QuantizeReport& report) {
  constexpr double kLongestBarDb = 60, kPixelsPerDb = 4;
  std::string rows;
  for (const LayerReport& layer : report.layers) {
    std::string nodes;
    for (const std::string& node : layer.nodes) nodes += (nodes.empty() ? "" : ", ") + node;
    rows += fmt::format(
        R"(<tr><td class="text" title="{}">{}</td><td class="text">{}</td><td class="text">{}</td>)"
        R"(<td>{}</td><td class="text"><span class="bar {}" style="width: {:.0f}px"></span></td>)"
        "<td>{}</td><td>{}</td></tr>\n",
        escaped(nodes), escaped(layer.name), escaped(layer.op), escaped(layer.precision),
        decibels(layer.sqnr_db), is_raised(layer) ? "copy" : "quantize",
        kPixelsPerDb * std::clamp(layer.sqnr_db, 0.0, kLongestBarDb), clipped(layer),
        millions(layer.macs));
  }
  return rows;
}

std::string input_table(const QuantizeReport& report) {
  Table table({{"input"}, {"min", Align::kRight}, {"max", Align::kRight}, {"mean", Align::kRight}});
  for (const InputReport& input : report.inputs) {
    table.add_row(
        {input.name, significant(input.min), significant(input.max), significant(input.mean)});
  }
  return table.text();
}

std::string output_table(const QuantizeReport& report) {
  Table table({{"output"}, {"SQNR dB", Align::kRight}});
  for (const OutputReport& output : report.outputs) {
    table.add_row({output.name, decibels(output.sqnr_db)});
  }
  return table.text();
}

std::string layer_table(const QuantizeReport& report) {
  Table table({{"layer"},
               {"op"},
               {"precision"},
               {"SQNR dB", Align::kRight},
               {"clipped", Align::kRight},
               {"MMAC", Align::kRight}});
  for (const LayerReport& layer : report.layers) {
    table.add_row({layer.name, layer.op, layer.precision, decibels(layer.sqnr_db), clipped(layer),
                   millions(layer.macs)});
  }
  return table.text();
}

}  // namespace

std::string quantize_table(const QuantizeReport& report) {
  return fmt::format(
      "{}\n{}\n{}\noutput SQNR {} dB on {}\ncalibrated or checked on {}; {} of {} MMAC in int8\n",
      layer_table(report), input_table(report), output_table(report),
      decibels(report.output_sqnr_db), held_out(report), counted(report.samples, "sample"),
      int8_share(report), millions(report.macs));
}

std::string quantize_json(const QuantizeReport& report) {
  report::Json inputs = report::Json::array(), outputs = inputs, layers = inputs;
  for (const auto& [name, min, max, mean] : report.inputs) {
    inputs.push_back({{"name", name}, {"min", min}, {"max", max}, {"mean", mean}});
  }
  for (const auto& [name, sqnr_db] : report.outputs) {
    outputs.push_back({{"name", name}, {"sqnr_db", sqnr_db}});
  }
  for (const LayerReport& layer : report.layers) {
    layers.push_back({{"name", layer.name},
                      {"nodes", layer.nodes},
                      {"op", layer.op},
                      {"precision", layer.precision},
                      {"activation_bits", layer.activation_bits},
                      {"weight_bits", layer.weight_bits},
                      {"sqnr_db", layer.sqnr_db},
                      {"clipped_share", layer.clipped_share},
                      {"macs", layer.macs}});
  }
  return report::dump({{"samples", report.samples},
                       {"held_out_samples", report.held_out_samples},
                       {"output_sqnr_db", report.output_sqnr_db},
                       {"macs", report.macs},
                       {"int8_mac_share", report.int8_mac_share},
                       {"inputs", std::move(inputs)},
                       {"outputs", std::move(outputs)},
                       {"layers", std::move(layers)}},
                      2);
}

std::string quantize_page(const QuantizeReport& report, std::string_view model) {
  std::string page(kQuantizePage);
  const auto fill = [&](std::string_view mark, const std::string& html) {
    page.replace(page.find(mark), mark.size(), html);
  };
  fill("{{model}}", escaped(model));
  fill("{{figures}}", page_figures(report));
  fill("{{inputs}}", page_inputs(report));
  fill("{{outputs}}", page_outputs(report));
  fill("{{rows}}", page_rows(report));
  return page;
}

}  // namespace edgewise
