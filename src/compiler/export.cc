#include "backends/qnn/compiler.h"
#include "compiler/export_job.h"
#include "export/htp/htp.h"
#include "formats/decoder/folder.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

void check_options(const ExportOptions& options) {
  const ExportOptions usual;
  const auto only_for = [&](std::string_view target, bool is_set, std::string_view what) {
    require<InputError>(!is_set || options.target == target, "{} is only for the target {}", what,
                        target);
  };
  require<InputError>(options.target == "htp" || options.target == "ane",
                      "unknown target '{}'; use htp or ane", options.target);
  only_for("htp", !options.soc.empty(), "a SoC");
  only_for("htp", options.pad_channels != usual.pad_channels, "channel padding");
  only_for("htp", options.compiler == ExportOptions::Compiler::kOn, "Qualcomm's compiler");
  only_for("htp", !options.profiles.empty(), "a profile");
  only_for("ane", options.prefer != usual.prefer, "a preference for load time");
  only_for("ane", options.weights != usual.weights, "a type for the weights");
  only_for("ane", options.packages != usual.packages, "a number of packages");
  require<InputError>(options.packages > 0, "there must be at least one package, not {}",
                      options.packages);
  htp::find_soc(options.soc);
  if (options.compiler == ExportOptions::Compiler::kOn) qnn::require_installed();
}

}  // namespace

ModelFile open_as_written(const fs::path& path) {
  return in_context(path.string(), [&] {
    const Bytes file = map_model(path);
    return ModelFile(path, file, {.as_written = !container::has_magic(file)});
  });
}

fs::path beside(const fs::path& output, std::string_view extension, std::string_view suffix) {
  fs::path path = output.has_filename() ? output : output.parent_path();
  if (path.extension() == extension) path.replace_extension();
  return path += suffix;
}

std::vector<std::pair<std::string, ExportOptions>> variants_of(const ExportOptions& given) {
  using O = ExportOptions;
  const bool is_ane = given.target == "ane";
  std::vector<std::pair<std::string, O>> variants = {{"planned", given}};
  // For the HTP only what is left open varies, which is what has its first value, kAuto.
  const auto vary = [&]<typename T>(const char* name, T O::*member, T value, bool applies = true) {
    if (applies && (is_ane || given.*member == T{}))
      variants.emplace_back(name, given).second.*member = value;
  };
  vary("speed", &O::prefer, O::Prefer::kSpeed, is_ane);
  vary("load-time", &O::prefer, O::Prefer::kLoadTime, is_ane);
  vary("linear", &O::form, O::Form::kLinear);
  vary("conv", &O::form, O::Form::kConv);
  vary("split-heads", &O::heads, O::Heads::kSplit);
  vary("whole-heads", &O::heads, O::Heads::kWhole, is_ane);
  vary("padded", &O::pad_channels, O::Padding::kOn, !is_ane);
  return variants;
}

ExportReport export_model(const fs::path& model, const fs::path& output,
                          const ExportOptions& options) {
  check_options(options);
  if (is_decoder_folder(model)) return export_decoder(model, output, options);
  require<InputError>(options.context == 0 && options.prefill_tokens == 0,
                      "a context and prefill tokens are only for the folder of a language model");
  const bool is_for_htp = options.target == "htp";
  const ModelFile file = open_as_written(model);
  ExportJob job{.name = model.string(), .file = &file, .output = output, .options = options};
  job.files.reads_model(model, file.weight_files());
  for (const fs::path& profile : options.profiles) job.files.reads(profile, "one of the profiles");
  job.files.writes(output, is_for_htp ? FileFormat::kOnnx : FileFormat::kCoreMl);
  if (!options.on_stage) job.options.on_stage = [](std::string_view) {};
  job.graph = in_context(job.name, [&] { return file.graph(options.shapes); });
  return is_for_htp ? export_for_htp(job) : export_for_ane(job);
}

}  // namespace edgewise
