#include "backends/cpu/backend.h"
#include "base/cores.h"
#include "base/notice.h"
#include "compiler/decoder_file.h"
#include "quantize/decoder/quantizer.h"
#include "tokenizer/tokenizer.h"

namespace edgewise {
namespace {

/// The texts as int64 [sequences, tokens]. Each sequence starts as a prompt does. Of too many,
/// those that are kept are evenly spread.
Tensor calibration_text(const DecoderFile& file, const DecoderQuantizeOptions& options) {
  constexpr int64_t kLeastTokens = 64, kFewTokens = 4096, kLongest = 256, kMostSequences = 72;
  if (options.texts.empty()) return Tensor();
  const tokenizer::Tokenizer tokenizer(file.settings().tokenizer);
  std::vector<int32_t> ids;
  for (size_t i = 0; i < options.texts.size(); ++i) {
    const std::array text = {tokenizer::TextPart{options.texts[i]}};
    std::ranges::copy(
        in_context(fmt::format("text {}", i + 1), [&] { return tokenizer.encode(text); }),
        std::back_inserter(ids));
  }
  const int64_t count = std::ssize(ids);
  require<InputError>(count >= kLeastTokens,
                      "the calibration text has only {} tokens; give about 20,000", count);
  if (count < kFewTokens)
    notify(options.on_notice, "the calibration text has only {} tokens, and about 20,000 are best",
           count);
  const std::vector<int32_t>& start = tokenizer.frame().before;
  const int64_t length = std::min({kLongest, count / 4, file.settings().run_limit}),
                fresh = length - std::ssize(start);
  require<UnsupportedError>(length > 1 && fresh > 0,
                            "it takes one token at a time, so it cannot be calibrated; export it "
                            "again with a newer Optimum");
  const int64_t sequences = std::min(count / fresh, kMostSequences);
  Ints text;
  for (int64_t i = 0; i < sequences; ++i) {
    const auto first = ids.begin() + i * (count / fresh) / sequences * fresh;
    text.insert(text.end(), start.begin(), start.end());
    text.insert(text.end(), first, first + fresh);
  }
  const Graph& graph = file.recognised();
  require<InvalidModelError>(std::ranges::min(text) >= 0 &&
                                 std::ranges::max(text) < graph.shape(graph.outputs[0].value)[1],
                             "its tokenizer gives tokens that the model lacks");
  return Tensor::of_ints({sequences, length}, text);
}

}  // namespace

DecoderQuantizeReport quantize_decoder(const std::filesystem::path& model,
                                       const std::filesystem::path& output,
                                       const DecoderQuantizeOptions& options) {
  require<InputError>(options.weight_bits == 4 || options.weight_bits == 8,
                      "weights have 4 or 8 bits, not {}", options.weight_bits);
  FileGuard files;
  files.writes(output, FileFormat::kContainer);
  const DecoderFile file = in_context(model.string(), [&] {
    if (!is_decoder_folder(model)) ModelFile{model};  // It says what else that is.
    return DecoderFile(model);
  });
  file.add_to(files);
  { const AtomicFile never_committed(output); }  // A bad path is better found before the long work.

  const cpu::CpuBackend backend(cpu::find_isa(""));
  ThreadPool pool(available_cpus());
  quant::QuantizedDecoder result = in_context<UnsupportedError>(model.string(), [&] {
    return quant::quantize_decoder(file.recognised(), calibration_text(file, options), options,
                                   {backend, pool});
  });
  FinishedDecoder(file, result.graph).write(output, {});
  return std::move(result.report);
}

}  // namespace edgewise
