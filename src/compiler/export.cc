#include "backends/qnn/compiler.h"
#include "compiler/export_job.h"
#include "export/htp/htp.h"
#include "session/map_model.h"
#include "session/notice.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

void check_options(const ExportOptions& options) {
  const ExportOptions usual;
  const auto only_for = [&](std::string_view target, bool is_set, std::string_view what) {
    require(!is_set || options.target == target, "{} is only for the target {}", what, target);
  };
  require(options.target == "htp" || options.target == "ane", "unknown target '{}'; use htp or ane",
          options.target);
  only_for("htp", !options.soc.empty(), "a SoC");
  only_for("htp", options.pad_channels != usual.pad_channels, "channel padding");
  only_for("htp", options.compiler == ExportOptions::Compiler::kOn, "Qualcomm's compiler");
  only_for("htp", !options.profiles.empty(), "a profile");
  only_for("ane", options.prefer != usual.prefer, "a preference for load time");
  only_for("ane", options.weights != usual.weights, "a type for the weights");
  only_for("ane", options.packages != usual.packages, "a number of packages");
  require(options.packages > 0, "there must be at least one package, not {}", options.packages);
  if (!options.soc.empty()) htp::find_soc(options.soc);
  if (options.compiler == ExportOptions::Compiler::kOn) qnn::require_installed();
}

}  // namespace

ModelFile open_as_written(const fs::path& path, const Shapes& shapes) {
  return in_context(path.string(), [&] {
    const Bytes file = map_model(path);
    return ModelFile(path, file, {.shapes = shapes, .as_written = !container::has_magic(file)});
  });
}

SourceModel::SourceModel(fs::path path, ModelFile file, const Shapes& shapes)
    : path_(std::move(path)), file_(std::move(file)) {
  Phases phases;
  graph_ = in_context(path_.string(), [&] { return file_.graph(shapes, phases); }).graph;
}

fs::path beside(const fs::path& output, std::string_view extension, std::string_view suffix) {
  fs::path path = output.has_filename() ? output : output.parent_path();
  if (path.extension() == extension) path.replace_extension();
  return path += suffix;
}

ExportReport export_model(const fs::path& model, const fs::path& output,
                          const ExportOptions& options) {
  check_options(options);
  const bool is_for_htp = options.target == "htp";
  ModelFile file = open_as_written(model, options.shapes);
  FileGuard files;
  files.reads_model(model, weight_files(file));
  for (const fs::path& profile : options.profiles) files.reads(profile, "one of the profiles");
  files.writes(output, is_for_htp ? FileFormat::kOnnx : FileFormat::kCoreMl);

  ExportOptions complete = options;
  complete.on_notice = [&](std::string_view text) { notify(options.on_notice, text); };
  if (!options.on_stage) complete.on_stage = [](std::string_view) {};
  const SourceModel source(model, std::move(file), options.shapes);
  return (is_for_htp ? export_for_htp : export_for_ane)(source, output, complete, files);
}

}  // namespace edgewise
