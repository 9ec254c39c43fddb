#include "api/export_job.h"
#include "api/notice.h"
#include "backends/qnn/compiler.h"
#include "targets/htp/htp.h"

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
    const Bytes file = map_file(path);
    return ModelFile(path, file, {.shapes = shapes, .as_written = !container::has_magic(file)});
  });
}

SourceModel::SourceModel(const fs::path& path, const Shapes& shapes)
    : path_(path), file_(open_as_written(path, shapes)) {
  Phases phases;
  graph_ = in_context(path.string(), [&] { return file_.graph(shapes, phases); }).graph;
}

void SourceModel::check_output(const fs::path& output) const {
  const auto holds = [&](const fs::path& input) {
    std::error_code ignored;
    for (fs::path part = fs::weakly_canonical(input, ignored); part.has_relative_path();
         part = part.parent_path()) {
      if (fs::equivalent(part, output, ignored)) return true;
    }
    return false;
  };
  require(!holds(path_), "{}: writing it would destroy the model itself; name another output",
          output.string());
  require(onnx() == nullptr || std::ranges::none_of(onnx()->external_files, holds),
          "{}: it holds the model's weights; name another output", output.string());
}

fs::path beside(const fs::path& output, std::string_view extension, std::string_view suffix) {
  fs::path path = output.has_filename() ? output : output.parent_path();
  if (path.extension() == extension) path.replace_extension();
  return path += suffix;
}

ExportReport export_model(const fs::path& model, const fs::path& output,
                          const ExportOptions& options) {
  check_options(options);
  require(output.extension() != ".ewm",
          "{}: an export is no container; name an .onnx file or an .mlpackage", output.string());
  ExportOptions complete = options;
  complete.on_notice = [&](std::string_view text) { notify(options.on_notice, text); };
  if (!options.on_stage) complete.on_stage = [](std::string_view) {};
  const SourceModel source(model, options.shapes);
  source.check_output(output);
  return (options.target == "htp" ? export_for_htp : export_for_ane)(source, output, complete);
}

}  // namespace edgewise
