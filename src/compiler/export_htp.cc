// Writes the variants of a model one at a time, and keeps the best: by a device's profiles, or else
// by the traffic that Qualcomm's compiler reports, or else by the cost model.
#include <set>

#include "backends/qnn/compiler.h"
#include "base/checksum.h"
#include "compiler/export_job.h"
#include "export/htp/htp.h"
#include "export/onnx/export.h"
#include "formats/timings/device_profile.h"
#include "frontend/import.h"
#include "passes/half_hazards.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;
using Options = ExportOptions;

constexpr std::string_view kAsWritten = "as-written";
/// Compiling is slow, so a variant that the cost model puts this far behind is left out.
constexpr double kPlausible = 1.5;

bool forces_anything(const Options& options) {
  return options.form != Options::Form::kAuto || options.heads != Options::Heads::kAuto ||
         options.pad_channels != Options::Padding::kAuto;
}

/// The model's own nodes, in one file with fixed shapes. Empty if we cannot write such a file.
std::optional<std::string> as_written(const ExportJob& job) {
  if (job.file == nullptr || job.file->onnx_model() == nullptr) return std::nullopt;
  onnx::Model model = *job.file->onnx_model();
  if (model.external_files.empty() && std::ranges::all_of(model.inputs, onnx::is_fixed) &&
      std::ranges::all_of(model.outputs, onnx::is_fixed)) {
    return std::string(job.file->files().at("").text());
  }
  const auto is_plain = [](const onnx::Node& node) {
    return node.domain.empty() && node.graphs.empty() && node.text_lists.empty();
  };
  if (!std::ranges::all_of(model.nodes, is_plain)) return std::nullopt;
  model.inputs = onnx::declare(job.graph, job.graph.inputs);
  model.outputs = onnx::declare(job.graph, job.graph.outputs);
  return onnx::write_model(model);
}

/// The median of each variant that has one: in milliseconds if all have that, and else in cycles.
std::map<std::string, ExportVariant, std::less<>> read_profiles(const Options& options) {
  std::map<std::string, ExportVariant, std::less<>> timed;
  bool have_ms = true, have_cycles = true;
  for (const fs::path& path : options.profiles) {
    const std::string stem = path.stem().string(), name = stem.substr(stem.rfind('.') + 1);
    const DeviceProfile profile = read_device_profile(path);
    require<InputError>(
        !profile.emulated,
        "{}: it is from Qualcomm's emulator, whose figures say nothing about a chip",
        path.string());
    for (const std::string& warning : profile.warnings)
      notify(options.on_notice, "{}: {}", path.string(), warning);
    require<InputError>(!timed.contains(name), "there are two profiles of the variant '{}'", name);
    have_ms = have_ms && profile.wall_ms;
    have_cycles = have_cycles && profile.cycles;
    if (profile.wall_ms) timed[name].device_ms = profile.wall_ms->p50;
    if (profile.cycles) timed[name].device_cycles = profile.cycles->p50;
  }
  require<InputError>(
      have_ms || have_cycles,
      "some profiles have only cycles and others only wall time, which cannot be compared");
  for (auto& [name, variant] : timed) (have_ms ? variant.device_cycles : variant.device_ms).reset();
  return timed;
}

/// The HTP has no float32 to keep such nodes in.
void report_float16_hazard(const Graph& legal, const Options& options) {
  if (is_quantized(legal)) return;
  const std::vector<HalfHazard> hazards = find_half_hazards(legal);
  for (size_t id = 0; id < hazards.size(); ++id) {
    const Node& node = legal.nodes[id];
    if (hazards[id] <= HalfHazard::kLargeMask || node.sources.empty()) continue;
    return notify(
        options.on_notice,
        "the HTP computes in float16, which does not suit node '{}', as {}; `edgewise advise "
        "--target htp` lists all such nodes with their cures, and `--runtime dsp,cpu` keeps them "
        "on the CPU",
        node.name(), describe(hazards[id]));
  }
}

class HtpExport {
 public:
  explicit HtpExport(ExportJob& job)
      : job_(job),
        options_(job.options),
        soc_(htp::find_soc(options_.soc)),
        compiles_(options_.compiler != Options::Compiler::kOff && qnn::is_installed()),
        profiles_(read_profiles(options_)),
        report_{.target = "htp", .soc = std::string(soc_.name)} {}

  ExportReport run() {
    add_side_files();
    AtomicFile file(job_.output);
    in_context(job_.name, [&] { try_all(); });
    std::vector<std::string> names;
    names.reserve(report_.variants.size());
    for (const ExportVariant& each : report_.variants) names.push_back(each.name);
    for (const auto& [name, profile] : profiles_) {
      require<InputError>(
          std::ranges::count(names, name) == 1,
          "a profile is of '{}', but the variants are {}; name each file as in 'model.planned.csv'",
          name, some_of(names, ", "));
    }
    file.write(best_->bytes);
    file.commit();

    ExportVariant& chosen = report_.variants[best_->index];
    chosen.files.insert(chosen.files.begin(), job_.output);
    report_.files.insert(report_.files.begin(), job_.output);
    report_.chosen = chosen.name;
    report_.chosen_by = !profiles_.empty()    ? "profile"
                        : is_accepted(chosen) ? "compiler"
                                              : "estimate";
    if (is_accepted(chosen)) write_compiled();
    give_notices(chosen);
    return std::move(report_);
  }

 private:
  struct Best {
    size_t index;
    std::string bytes;
    qnn::Compilation context;
  };

  fs::path side_file(std::string_view suffix) const { return beside(job_.output, ".onnx", suffix); }
  fs::path variant_file(std::string_view name) const {
    return side_file(fmt::format(".{}.onnx", name));
  }
  std::array<fs::path, 3> compiled_files() const {
    return {side_file("_ctx.onnx"), side_file("_ctx_qnn.bin"), side_file(".dlc")};
  }

  void add_side_files() const {
    for (const fs::path& path : compiled_files()) {
      if (compiles_) job_.files.writes(path);
    }
    if (!options_.variants) return;
    for (const auto& [name, options] : variants_of(options_)) job_.files.writes(variant_file(name));
    job_.files.writes(variant_file(kAsWritten));
  }

  void try_all() {
    const bool may_stay =
        !forces_anything(options_) && (compiles_ || profiles_.contains(kAsWritten));
    const auto try_as_written = [&] {
      std::optional<std::string> bytes = may_stay ? as_written(job_) : std::nullopt;
      if (bytes) consider({.name = std::string(kAsWritten)}, std::move(*bytes));
    };
    try {
      try_rewrites();
    } catch (const UnsupportedError& error) {
      // The compiler takes some operators for which we have no rewrite.
      if (best_) throw;
      try_as_written();
      if (!best_ || !is_accepted(report_.variants[0])) throw;
      return notify(options_.on_notice, "the model stays as it is written: {}", error.what());
    }
    try_as_written();
  }

  void try_rewrites() {
    const Graph legal = htp::legalize(job_.graph);
    report_float16_hazard(legal, options_);
    const onnx::Model* model = job_.file != nullptr ? job_.file->onnx_model() : nullptr;
    const auto grids = model != nullptr ? htp::stated_grids(*model) : std::vector<Quantization>{};
    const bool wants_others = compiles_ || options_.variants || !profiles_.empty();
    std::set<uint64_t> seen;
    for (const auto& [name, options] : variants_of(options_)) {
      options_.on_stage(fmt::format("lowering '{}'", name));
      const htp::Exported exported = htp::lower(legal, options, grids);
      if (seen.empty()) float_layers_ = exported.float_layers;
      std::string bytes = onnx::write_model(exported.model);
      if (seen.insert(checksum(bytes)).second) {
        consider({.name = name,
                  .estimated_ms = exported.seconds * 1000,
                  .transposes = std::ssize(exported.transposes)},
                 std::move(bytes));
      }
      if (!wants_others) return;
    }
  }

  static bool is_accepted(const ExportVariant& variant) {
    return variant.compiled && variant.compiled->accepted;
  }

  bool is_worth_compiling(const ExportVariant& variant) const {
    if (!profiles_.empty()) return profiles_.contains(variant.name);
    if (!best_ || !variant.estimated_ms || !is_accepted(report_.variants[best_->index]))
      return true;
    // More channels are more bytes, so only a device can show that they pay.
    return variant.name != "padded" &&
           *variant.estimated_ms <= kPlausible * *report_.variants[0].estimated_ms;
  }

  qnn::Compilation compile(const ExportVariant& variant, std::string_view bytes) const {
    options_.on_stage(fmt::format("compiling '{}'", variant.name));
    try {
      return qnn::compile(bytes, soc_.model, side_file("_ctx").filename().string());
    } catch (const Error& error) {
      return {{.failure = error.what()}};
    }
  }

  /// Less is better. The earlier of two equals stays.
  static std::tuple<double, int64_t, int64_t> rank(const ExportVariant& variant) {
    const double on_device = variant.device_ms.value_or(variant.device_cycles.value_or(HUGE_VAL));
    if (!is_accepted(variant)) return {on_device, INT64_MAX, 0};
    return {on_device, variant.compiled->traffic_bytes, variant.compiled->transposes};
  }

  void consider(ExportVariant variant, std::string bytes) {
    if (const auto found = profiles_.find(variant.name); found != profiles_.end()) {
      variant.device_ms = found->second.device_ms;
      variant.device_cycles = found->second.device_cycles;
    }
    qnn::Compilation context;
    if (compiles_ && is_worth_compiling(variant)) {
      context = compile(variant, bytes);
      variant.compiled = context.figures;
      if (!context.versions.empty()) report_.compiler = context.versions;
    }
    if (options_.variants && (variant.name != kAsWritten || is_accepted(variant))) {
      variant.files = {variant_file(variant.name)};
      write_file(variant.files[0], bytes);
      report_.files.push_back(variant.files[0]);
    }
    if (!best_ || rank(variant) < rank(report_.variants[best_->index])) {
      best_ = {report_.variants.size(), std::move(bytes), std::move(context)};
    }
    report_.variants.push_back(std::move(variant));
  }

  void write_compiled() {
    const auto [model, binary, dlc] = compiled_files();
    write_file(binary, best_->context.binary.text());
    write_file(model, best_->context.model.text());
    report_.files.insert(report_.files.end(), {model, binary});
    options_.on_stage("writing the .dlc");
    write_file(dlc, qnn::to_dlc(best_->bytes, soc_.model).text());
    report_.files.push_back(dlc);
  }

  void give_notices(const ExportVariant& chosen) const {
    if (float_layers_ > 0) {
      notify(options_.on_notice,
             "{} quantized layers will run in float16, since their results have no scale or their "
             "weights do not suit the HTP; use `edgewise quantize --target htp`",
             float_layers_);
    }
    if (is_accepted(chosen)) return;
    if (const auto& compiled = chosen.compiled; compiled && compiled->failure.empty()) {
      notify(options_.on_notice, "Qualcomm's compiler leaves {} nodes to the CPU, such as {}",
             compiled->rejected.size(),
             compiled->rejected.empty() ? "one that it does not name" : compiled->rejected[0]);
    } else if (compiled) {
      notify(options_.on_notice, compiled->failure);
    } else if (options_.compiler == Options::Compiler::kAuto) {
      notify(
          options_.on_notice,
          "Qualcomm's compiler has not checked the model. With it, which \"pip install '.[qnn]'\" "
          "installs, export also writes a context binary and a .dlc");
    }
    for (const fs::path& path : compiled_files()) {
      std::error_code ignored;
      if (fs::exists(path, ignored))
        notify(options_.on_notice, "{} is not from this export", path.string());
    }
  }

  ExportJob& job_;
  const Options& options_;
  const htp::Soc& soc_;
  bool compiles_;
  std::map<std::string, ExportVariant, std::less<>> profiles_;
  int float_layers_ = 0;
  std::optional<Best> best_;
  ExportReport report_;
};

}  // namespace

ExportReport export_for_htp(ExportJob& job) { return HtpExport(job).run(); }

}  // namespace edgewise
