// How a model differs from its reference.
#include <limits>

#include "edgewise/evaluate.h"
#include "formats/timings/json.h"
#include "report/table.h"

namespace edgewise {

EDGEWISE_JSON_FIELDS(DetectionScore, map, map50, map75, categories, label_offset)
template <typename T>
void to_json(Json& json, const OfBoth<T>& both) {
  json = {{"reference", json_of(both.reference)}, {"other", json_of(both.other)}};
}
EDGEWISE_JSON_FIELDS(OutputDifference, sqnr_db, cosine, min_cosine, max_error, mean_error,
                     top1_agreement, non_finite_samples, reshaped_samples, finite_sqnr_db)
EDGEWISE_JSON_FIELDS(SampleDifference, name, output, sqnr_db, fault, top1, label)
EDGEWISE_JSON_FIELDS(LayerDifference, name, op, sqnr_db, input_sqnr_db, drop_db)
EDGEWISE_JSON_FIELDS(EvaluationReport, models, samples, outputs, top1_agreement, top1_accuracy,
                     detector, box_agreement, detection, worst_samples, layers, notices)

namespace {

/// page/evaluation.html with its style, joined by the build.
constexpr std::string_view kEvaluationPage =
#include "evaluation_page.inc"
    ;

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const auto byte = [&](size_t i) { return i < bytes.size() ? bytes[i] & 0xFF : 0; };
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    const int group = byte(i) << 16 | byte(i + 1) << 8 | byte(i + 2);
    for (size_t j = 0; j < 4; ++j) {
      text += i + j <= bytes.size() ? kDigits[group >> (18 - 6 * j) & 63] : '=';
    }
  }
  return text;
}

struct Headline {
  std::string title;
  std::string value;
  std::string detail;
};

std::vector<Headline> headlines(const EvaluationReport& report) {
  std::vector<Headline> lines;
  if (!report.outputs.empty()) {
    const double worst = std::ranges::min(report.outputs, {}, &OutputDifference::sqnr_db).sqnr_db;
    lines.push_back(
        {"SQNR", fixed(worst, 1) + " dB",
         fmt::format("{}on {}", report.outputs.size() > 1 ? "of the worst output, " : "",
                     counted(report.samples, "sample"))});
  }
  if (const auto share = report.top1_agreement) {
    lines.push_back({"top-1 agreement", percent(*share, 2), "with the reference"});
  }
  const auto add_score = [&](const char* title, double reference, double other) {
    lines.push_back({title, percent(other, 2),
                     fmt::format("{:+.2f} points from the reference's {}",
                                 100 * (other - reference), percent(reference, 2))});
  };
  if (const auto& accuracy = report.top1_accuracy) {
    add_score("top-1 accuracy", accuracy->reference, accuracy->other);
  }
  if (const auto share = report.box_agreement; share && report.detector) {
    lines.push_back({"box agreement", percent(*share, 2),
                     fmt::format("at IoU 0.75, read as '{}'", report.detector->other)});
  }
  if (const auto& scores = report.detection) {
    add_score("mAP", scores->reference.map, scores->other.map);
    add_score("mAP at IoU 0.5", scores->reference.map50, scores->other.map50);
  }
  return lines;
}

Table difference_table(const EvaluationReport& report) {
  const auto amount = [](double x) {
    return x == std::numeric_limits<double>::max() ? "-" : fmt::format("{:.3g}", x);
  };
  Table table;
  for (const OutputDifference& output : report.outputs) {
    TableRow row = {{"output", output.name},
                    {"SQNR dB", fixed(output.sqnr_db, 1), kRight},
                    {"cosine", fixed(output.cosine, 5), kRight},
                    {"min cosine", fixed(output.min_cosine, 5), kRight},
                    {"max error", amount(output.max_error), kRight},
                    {"mean error", amount(output.mean_error), kRight}};
    if (const auto share = output.top1_agreement)
      row.emplace_back("same top-1", percent(*share, 2), kRight);
    if (const auto db = output.finite_sqnr_db; db && *db != output.sqnr_db) {
      row.emplace_back("dB where finite", fixed(*db, 1), kRight);
    }
    table.add(row);
  }
  return table;
}

Table worst_sample_table(const EvaluationReport& report, bool on_page) {
  constexpr size_t kInTerminal = 3;
  Table table;
  for (size_t count = 0; const SampleDifference& sample : report.worst_samples) {
    if (!on_page && count++ == kInTerminal) break;
    TableRow row;
    if (on_page && !sample.thumbnail.empty()) {
      row.emplace_back("input", "").html =
          fmt::format(R"(<img alt="" src="data:image/bmp;base64,{}">)", base64(sample.thumbnail));
    }
    row.emplace_back("worst samples", sample.name).html =
        fmt::format(R"(<span class="wrapped">{}</span>)", escaped_html(sample.name));
    if (report.outputs.size() > 1) row.emplace_back("output", sample.output);
    row.emplace_back("SQNR dB", fixed(sample.sqnr_db, 1), kRight);
    for (const auto& [title, answer] : {std::pair("reference's top-1", sample.top1.reference),
                                        {"other's", sample.top1.other},
                                        {"right", sample.label}}) {
      if (answer) row.emplace_back(title, std::to_string(*answer), kRight);
    }
    if (!sample.fault.empty()) row.emplace_back("fault", sample.fault);
    table.add(row);
  }
  return table;
}

/// The few layers that at least double the error, with the steepest first.
std::vector<LayerDifference> suspects(const EvaluationReport& report) {
  constexpr double kDoublingDb = 3;
  constexpr size_t kMostSuspects = 5;
  std::vector<LayerDifference> layers = report.layers;
  std::erase_if(layers, [](const LayerDifference& layer) { return layer.drop_db < kDoublingDb; });
  std::ranges::stable_sort(layers, std::greater(), &LayerDifference::drop_db);
  layers.resize(std::min(layers.size(), kMostSuspects));
  return layers;
}

/// On a page, each layer has a bar for its SQNR, which stands out if it is one of `marked`.
Table drop_table(std::string_view title, std::span<const LayerDifference> layers,
                 std::optional<std::span<const LayerDifference>> marked = {}) {
  constexpr double kLongestBarDb = 80, kPixelsPerDb = 4;
  Table table;
  for (const LayerDifference& layer : layers) {
    TableRow row = {{title, layer.name},
                    {"op", layer.op},
                    {"dB in", fixed(layer.input_sqnr_db, 1), kRight},
                    {"dB out", fixed(layer.sqnr_db, 1), kRight},
                    {"drop", fixed(layer.drop_db, 1), kRight}};
    if (marked) {
      const bool is_marked = !marked->empty() && layer.drop_db >= marked->back().drop_db;
      row[0].html = fmt::format(R"(<span title="{0}">{0}</span>)", escaped_html(layer.name));
      row.emplace_back("", "").html = fmt::format(
          R"(<span class="bar {}" style="width: {:.0f}px"></span>)", is_marked ? "copy" : "compute",
          kPixelsPerDb * std::clamp(layer.sqnr_db, 0.5, kLongestBarDb));
    }
    table.add(row);
  }
  return table;
}

std::string page_section(std::string_view title, std::string_view note, std::string_view html) {
  return fmt::format(
      "<section class=\"wide\">\n<h2>{}</h2>\n<p class=\"note\">{}</p>\n{}\n</section>\n", title,
      note, html);
}

std::string page_sections(const EvaluationReport& report) {
  std::string html, notices;
  for (const std::string& notice : report.notices) notices += "<p>" + escaped_html(notice) + "</p>";
  if (!notices.empty()) html += page_section("Notices", "", notices);
  if (report.outputs.empty()) return html;
  html +=
      page_section("Outputs",
                   "SQNR is the power of the reference's values over that of the error. At 20 dB "
                   "the error is a tenth of their size, and at 40 dB a hundredth.",
                   difference_table(report).html());
  html += page_section("Worst samples", "By the SQNR of their worst output.",
                       worst_sample_table(report, /*on_page=*/true).html());
  if (report.layers.empty()) return html;
  const std::vector<LayerDifference> found = suspects(report);
  html += page_section(
      "Where the error enters",
      found.empty()
          ? "No one layer doubles the error of its inputs on this CPU."
          : "The layers whose results are furthest below their inputs, on the worst "
            "samples and on this CPU. Errors under a tenth of the worst layer's do not count.",
      found.empty() ? "" : drop_table("layer", found, found).html());
  return html + page_section("All layers",
                             "Those that both models have, in the order in which they run.",
                             drop_table("layer", report.layers, found).html());
}

}  // namespace

std::string evaluation_table(const EvaluationReport& report) {
  std::string text;
  for (const Table& table :
       {difference_table(report), worst_sample_table(report, /*on_page=*/false),
        drop_table("where the error enters", suspects(report))}) {
    if (const std::string rows = table.text(); !rows.empty()) text += rows + '\n';
  }
  for (const auto& [title, value, detail] : headlines(report)) {
    text += fmt::format("{:<16}{:>10}  {}\n", title, value, detail);
  }
  return text;
}

std::string evaluation_json(const EvaluationReport& report) {
  Json json = report, outputs = Json::object();
  for (const OutputDifference& output : report.outputs) outputs[output.name] = output;
  json["outputs"] = std::move(outputs);
  return dump(json, 2) + '\n';
}

std::string evaluation_page(const EvaluationReport& report) {
  std::string figures;
  for (const auto& [title, value, detail] : headlines(report)) {
    figures += page_figure(title, value, detail);
  }
  return filled_page(kEvaluationPage, {{"other", escaped_html(report.models.other)},
                                       {"reference", escaped_html(report.models.reference)},
                                       {"figures", figures},
                                       {"sections", page_sections(report)}});
}

}  // namespace edgewise
