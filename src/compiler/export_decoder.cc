#include "compiler/decoder_file.h"
#include "compiler/export_job.h"
#include "export/decoder.h"
#include "legalize/norms.h"
#include "passes/pipeline.h"

namespace edgewise {

ExportReport export_decoder(const std::filesystem::path& model, const std::filesystem::path& output,
                            const ExportOptions& options) {
  constexpr int64_t kUsualContext = 512, kUsualPrefill = 64, kLargestContext = 8192;
  require<InputError>(options.shapes.empty() && options.profiles.empty(),
                      "a language model is exported without shapes or profiles");
  const DecoderFile file = in_context(model.string(), [&] { return DecoderFile(model, false); });
  const DecoderSettings& settings = file.settings();
  require<UnsupportedError>(
      settings.run_limit > 1,
      "{}: it takes one token at a time; export it again with a newer Optimum", model.string());
  const int64_t tokens = options.prefill_tokens != 0
                             ? options.prefill_tokens
                             : std::min({kUsualPrefill, settings.context_limit / 2,
                                         options.context > 0 ? options.context : kUsualContext});
  // A graph sees all of the cache and its new tokens together.
  const int64_t most = std::min(settings.context_limit - tokens, kLargestContext);
  const int64_t context = options.context != 0 ? options.context : std::min(kUsualContext, most);
  require<InputError>(tokens >= 1 && tokens <= context && context <= most,
                      "{} prefill tokens and a context of {} do not fit; the context must be from "
                      "the former to {}, "
                      "and their sum at most the model's limit of {}",
                      tokens, context, kLargestContext, settings.context_limit);

  const bool is_for_htp = options.target == "htp";
  const std::string extension = is_for_htp ? ".onnx" : ".mlpackage";
  std::vector<ExportJob> jobs;
  for (const auto& [phase, count] : {std::pair(".prefill", tokens), {".decode", 1}}) {
    ExportJob job{.name = model.string(),
                  .file = nullptr,
                  .output = beside(output, extension, phase + extension),
                  .options = options};
    file.add_to(job.files);
    job.files.writes(job.output, is_for_htp ? FileFormat::kOnnx : FileFormat::kCoreMl);
    if (!options.on_stage) job.options.on_stage = [](std::string_view) {};
    job.graph = in_context<UnsupportedError>(job.name, [&, size = count] {
      return fixed_decoder(file.canonical(), size, context, !jobs.empty());
    });
    // A few activations of a trained decoder are in the thousands. Core ML's own passes see to
    // that.
    if (is_for_htp) job.graph = Pass::of("scale_squares", {rules::scale_squares}).run(job.graph);
    jobs.push_back(std::move(job));
  }

  ExportReport all;
  for (ExportJob& job : jobs) {
    const std::string prefix = &job == jobs.data() ? "prefill/" : "decode/";
    ExportReport report = is_for_htp ? export_for_htp(job) : export_for_ane(job);
    for (ExportVariant& variant : report.variants) variant.name.insert(0, prefix);
    report.variants.insert(report.variants.begin(), all.variants.begin(), all.variants.end());
    report.files.insert(report.files.begin(), all.files.begin(), all.files.end());
    report.chosen = (all.chosen.empty() ? "" : all.chosen + " and ") + prefix + report.chosen;
    all = std::move(report);
  }
  return all;
}

}  // namespace edgewise
