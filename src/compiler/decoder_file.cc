#include "compiler/decoder_file.h"

#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "compiler/planning.h"
#include "frontend/decoder.h"
#include "graph/substitute.h"
#include "legalize/decoder/decoder.h"
#include "ops/cache.h"
#include "tokenizer/tokenizer.h"

namespace edgewise {
namespace {

/// The guard that refuses `tokens` after `past`, or null.
const Guard* refusal(const Graph& graph, int64_t tokens, int64_t past, int64_t rows) {
  const decoder::Dimensions<int64_t> sizes{tokens, past, rows,
                                           ceil_div(past + tokens, kPageTokens)};
  return SizeValues(*graph.symbols, sizes.symbols()).broken_guard();
}

/// A model's table of positions, or a branch on the length, may end before its configuration says.
int64_t longest_context(const Graph& graph, int64_t limit) {
  int64_t taken = graph.symbols->typical_symbols()[1] + 1;
  while (taken < limit) {
    const int64_t middle = (taken + limit + 1) / 2;
    if (refusal(graph, 1, middle - 1, 1) == nullptr) {
      taken = middle;
    } else {
      limit = middle - 1;
    }
  }
  return limit;
}

void require_all_sizes(const Graph& graph, const DecoderSettings& settings) {
  for (const int64_t tokens :
       {int64_t{1}, std::min<int64_t>(settings.run_limit, 2), settings.run_limit}) {
    for (const int64_t past : {int64_t{0}, settings.context_limit - tokens}) {
      const Guard* guard = refusal(graph, tokens, past, 1);
      if (guard == nullptr) guard = refusal(graph, tokens, past, tokens);
      if (guard == nullptr) continue;
      fail<UnsupportedError>(
          "node '{}' needs another plan for {} tokens after {}, and a language model has only one",
          guard->origin, tokens, past);
    }
  }
}

ModelFile open_model_of(const DecoderFolder& folder) {
  return in_context(folder.model.filename().string(), [&] {
    ModelFile file(folder.model);
    require<InputError>(file.onnx_model() != nullptr, "it is not an ONNX model");
    return file;
  });
}

}  // namespace

DecoderFile::DecoderFile(const std::filesystem::path& path, bool keeps_blocks)
    : folder_(read_decoder_folder(path)), model_(open_model_of(folder_)) {
  const tokenizer::Tokenizer check(settings().tokenizer);
  // Older releases of Optimum traced the branch with a past on one token, and so lost its mask.
  const bool is_doubtful = folder_.model.filename().string().starts_with("decoder_with_past") ||
                           std::ranges::count(model_.onnx_model()->inputs, "use_cache_branch",
                                              &onnx::Declaration::name) > 0;
  const int64_t stated = settings().context_limit;
  try {
    import(false, keeps_blocks);
    if (!is_doubtful || decoder::hides_later_tokens(recognised_)) return;
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next attempt fails alike, or works.
  }
  folder_.settings.context_limit = stated;
  import(true, keeps_blocks);
}

void DecoderFile::import(bool one_token, bool keeps_blocks) {
  constexpr int64_t kUnstatedLimit = 1 << 17, kHighestLimit = 1 << 22, kLongestRun = 256;
  DecoderSettings& settings = folder_.settings;
  const int64_t limit = settings.context_limit > 0
                            ? std::clamp<int64_t>(settings.context_limit, 4, kHighestLimit)
                            : kUnstatedLimit;
  Graph imported = in_context<InvalidModelError>("", [&] {
    return onnx::import_decoder(*model_.onnx_model(),
                                {limit, folder_.head_size, one_token, keeps_blocks});
  });
  imported.symbols->set_origin({});
  in_context<UnsupportedError>("", [&] {
    canonical_ = decoder::canonicalize(std::move(imported));
    recognised_ = decoder::recognise(canonical_);
  });
  settings.context_limit = longest_context(recognised_, limit);
  if (!one_token)
    settings.context_limit = decoder::steady_context(canonical_, settings.context_limit);
  settings.run_limit = one_token ? 1 : std::min(settings.context_limit, kLongestRun);
  require_all_sizes(recognised_, settings);
}

void DecoderFile::add_to(FileGuard& files) const {
  files.reads_model(folder_.model, model_.weight_files());
  for (const std::filesystem::path& path : folder_.files) files.reads(path, "a file of the model");
}

FinishedDecoder::FinishedDecoder(const DecoderFile& file, const Graph& recognised)
    : graph(in_context<UnsupportedError>("", [&] { return decoder::finish(recognised); })),
      settings{.fingerprint = checksum(to_string(graph)),
               .decoder = std::make_shared<const DecoderSettings>(file.settings())} {}

FinishedDecoder::FinishedDecoder(const std::filesystem::path& path, const Bytes& file) {
  if (!container::has_magic(file)) {
    const DecoderFile folder(path);
    *this = {folder, folder.recognised()};
    return;
  }
  const container::Reader reader(file);
  settings = reader.settings();
  in_context<InvalidModelError>("the container is damaged", [&] {
    const Graph stored = reader.graph();
    for (const Port& input : stored.inputs)
      require(input.value >= 0 && input.value < std::ssize(stored.values), "an input has no value");
    graph = with_new_symbols(stored);
    verify(graph);
  });
}

Plan FinishedDecoder::plan(const Backend& backend) const {
  Plan plan = in_context<UnsupportedError>("", [&] { return make_plan(graph, backend); });
  for (const TensorInfo& input : plan.program.inputs) {
    plan.links.parameters.emplace_back(input.shape.size());
    for (const int64_t size : input.shape) {
      plan.links.parameters.push_back(size == kDynamic ? std::nullopt : std::optional(size));
    }
  }
  return plan;
}

void FinishedDecoder::write(const std::filesystem::path& output,
                            std::span<const std::string> cpus) const {
  std::vector<const cpu::Isa*> isas;
  for (const std::string& name : cpus) add_new(isas, {&least_isa(graph, cpu::find_isa(name))});
  if (isas.empty()) isas = {&least_isa(graph, cpu::find_isa(""))};
  std::vector<Plan> plans;
  plans.reserve(isas.size());
  for (const cpu::Isa* isa : isas) plans.push_back(plan(cpu::CpuBackend(*isa)));
  container::write(output, graph, plans, settings);
}

void compile_decoder(const std::filesystem::path& model, const std::filesystem::path& output,
                     const CompileOptions& options) {
  const auto refuse = [](bool is_set, std::string_view what) {
    require<InputError>(!is_set, "a language model is compiled without {}", what);
  };
  refuse(!options.shapes.empty() || !options.more_shapes.empty() || !options.ranges.empty(),
         "shapes");
  refuse(options.tune || !options.profile.empty(), "tuning or a profile");
  refuse(!options.input_layouts.empty() || !options.output_layouts.empty() ||
             options.image != ImageSettings{},
         "layouts or image settings");
  refuse(options.as_written || !options.extra_outputs.empty(), "--as-written or extra outputs");
  refuse(options.memory_limit != 0, "a memory limit");
  refuse(options.precision.has_value(), "a precision");
  require<UnsupportedError>(
      options.gpu.empty() && options.soc.empty() &&
          (options.runtimes.empty() || options.runtimes == std::vector<std::string>{"cpu"}),
      "a language model runs on the CPU; `edgewise export` writes it for an NPU");
  for (const std::string& name : options.cpus) cpu::find_isa(name);
  FileGuard files;
  files.writes(output, FileFormat::kContainer);
  const FinishedDecoder decoder = in_context(model.string(), [&] {
    if (!is_decoder_folder(model)) {
      files.reads_model(model);
      return FinishedDecoder(model, map_model(model));
    }
    const DecoderFile file(model);
    file.add_to(files);
    return FinishedDecoder(file, file.recognised());
  });
  decoder.write(output, options.cpus);
}

}  // namespace edgewise
