// What quantizing did to a language model.
#include "formats/timings/json.h"
#include "report/table.h"

namespace edgewise {

EDGEWISE_JSON_FIELDS(DecoderQuality, kl_divergence, perplexity, top1_agreement)
EDGEWISE_JSON_FIELDS(DecoderLayerReport, name, weight_bits, weights)
EDGEWISE_JSON_FIELDS(DecoderQuantizeReport, bits_per_weight, calibration_tokens, held_out_tokens,
                     float_perplexity, quality, nearest_quality, layers)

std::string quantize_table(const DecoderQuantizeReport& report) {
  const auto count = [&](int bits) {
    return std::ranges::count(report.layers, bits, &DecoderLayerReport::weight_bits);
  };
  std::string totals =
      fmt::format("{} layers have 4 bits and {} have 8, which is {:.2f} bits for each weight\n",
                  count(4), count(8), report.bits_per_weight);
  if (!report.quality || !report.nearest_quality || !report.float_perplexity) return totals;
  Table table;
  const auto add = [&](std::string_view name, const DecoderQuality& quality) {
    table.add({{"weights", name},
               {"KL divergence", fixed(quality.kl_divergence, 4), kRight},
               {"perplexity", fixed(quality.perplexity, 2), kRight},
               {"same top token", percent(quality.top1_agreement, 1), kRight}});
  };
  add("float", {0, *report.float_perplexity, 1});
  add("nearest", *report.nearest_quality);
  add("written", *report.quality);
  return fmt::format("{}\ncalibrated on {} tokens, and measured on {} others\n{}", table.text(),
                     report.calibration_tokens, report.held_out_tokens, totals);
}

std::string quantize_json(const DecoderQuantizeReport& report) { return dump(Json(report), 2); }

}  // namespace edgewise
