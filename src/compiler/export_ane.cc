// Writes the Core ML packages of a model, and of its variants.

#include "compiler/export_job.h"
#include "export/ane/ane.h"
#include "formats/coreml/package.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPackage = ".mlpackage";

struct AneVariant {
  std::string name;
  fs::path path;
  coreml::Program program;
};

/// Those that give different programs.
std::vector<AneVariant> lower_variants(const ExportJob& job) {
  const Graph legal = ane::legalize(job.graph);
  ane::target().require_supported(legal);
  require<UnsupportedError>(!legal.inputs.empty(), "Core ML takes no model without inputs");
  for (const auto* ports : {&legal.inputs, &legal.outputs}) {
    for (const Port& port : *ports) {
      require<UnsupportedError>(legal.type(port.value).count() > 0,
                                "'{}' is empty, and Core ML has no empty tensors", port.name);
    }
  }
  std::vector<AneVariant> variants;
  for (const auto& [name, options] : variants_of(job.options)) {
    const fs::path path = variants.empty()
                              ? job.output
                              : beside(job.output, kPackage, fmt::format(".{}{}", name, kPackage));
    coreml::Program program = ane::lower(legal, options);
    const auto is_same = [&](const AneVariant& other) {
      return other.program.operations == program.operations;
    };
    if (std::ranges::none_of(variants, is_same))
      variants.push_back({name, path, std::move(program)});
    if (!job.options.variants) break;
  }
  return variants;
}

/// `whole`; or, for several, "STEM-1of3.mlpackage" and so on beside it.
std::vector<fs::path> package_paths(const fs::path& whole, int count) {
  std::vector<fs::path> paths(count, whole.has_filename() ? whole : whole.parent_path());
  for (int i = 0; count > 1 && i < count; ++i) {
    paths[i] = beside(whole, kPackage, fmt::format("-{}of{}{}", i + 1, count, kPackage));
  }
  return paths;
}

void write_variant(const ExportJob& job, const AneVariant& variant, ExportReport& report) {
  const ExportOptions& options = job.options;
  options.on_stage(fmt::format("writing '{}'", variant.name));
  std::vector<coreml::Program> parts = ane::split(variant.program, options.packages);
  const double calls = ane::target().costs.call_seconds * (options.packages - 1);
  const ExportVariant& entry = report.variants.emplace_back(ExportVariant{
      variant.name, package_paths(variant.path, options.packages),
      1e3 * (ane::seconds(variant.program) + calls),
      std::ranges::count(variant.program.operations, "transpose", &coreml::Operation::type)});
  const bool to_int8 = options.weights == ExportOptions::Weights::kInt8;
  const bool keeps_int8 =
      options.weights == ExportOptions::Weights::kAuto && is_quantized(job.graph);
  ane::Proxies worst;
  // None is put in place before all are written.
  std::deque<coreml::StagedPackage> staged;
  for (size_t i = 0; i < parts.size(); ++i) {
    const ane::Proxies own = ane::proxies_of(parts[i]);
    worst = {std::max(worst.operators, own.operators),
             std::max(worst.largest_batch, own.largest_batch), std::max(worst.depth, own.depth)};
    if (to_int8 || keeps_int8) ane::store_weights_as_int8(parts[i], to_int8);
    staged.emplace_back(entry.files[i]).write(parts[i]);
  }
  for (coreml::StagedPackage& package : staged) package.commit();
  report.files.insert(report.files.end(), entry.files.begin(), entry.files.end());
  if (!report.after) report.after = worst;
}

/// Core ML names ports by identifiers, and has no scalars and no integers but int32.
void report_ports(const ExportJob& job, const coreml::Program& program, ExportReport& report) {
  for (const auto& [ports, features] : {std::pair{&job.graph.inputs, &program.inputs},
                                        std::pair{&job.graph.outputs, &program.outputs}}) {
    for (size_t i = 0; i < ports->size(); ++i) {
      const auto& [name, value] = (*ports)[i];
      const auto& [new_name, var] = (*features)[i];
      if (name != new_name) report.renamed.push_back({name, new_name});
      if (name == new_name && job.graph.type(value) == program.type(var)) continue;
      notify(job.options.on_notice, "'{}' {} is '{}' {} in Core ML", name,
             to_string(job.graph.type(value)), new_name, to_string(program.type(var)));
    }
  }
}

void report_hazards(const ExportJob& job, const coreml::Program& program) {
  const auto tell = [&](ane::Hazard hazard, std::string_view text) {
    std::vector<std::string> nodes;
    for (const coreml::Operation& op : program.operations) {
      if (ane::hazard_of(program, op) == hazard) nodes.push_back(fmt::format("'{}'", op.source));
    }
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    if (!nodes.empty()) notify(job.options.on_notice, "{}: {}", text, some_of(nodes, ", "));
  };
  tell(ane::Hazard::kFloat32,
       "float16 would spoil these, so they stay in float32, off the Neural Engine");
  tell(ane::Hazard::kTooLong,
       fmt::format("axes longer than {} may keep these off the Neural Engine",
                   ane::target().max_extent));
  tell(ane::Hazard::kOffEngine, "gathers and integer arithmetic may run on the CPU");
}

}  // namespace

ExportReport export_for_ane(ExportJob& job) {
  const std::vector<AneVariant> variants =
      in_context(job.name, [&] { return lower_variants(job); });
  for (const AneVariant& variant : variants) {
    for (const fs::path& path : package_paths(variant.path, job.options.packages)) {
      if (variant.path != job.output || job.options.packages > 1) job.files.writes(path);
    }
  }
  ExportReport report{.target = "ane",
                      .chosen = variants[0].name,
                      .chosen_by = "estimate",
                      .before = ane::proxies_of(job.graph)};
  for (const AneVariant& variant : variants) write_variant(job, variant, report);
  report_ports(job, variants[0].program, report);
  report_hazards(job, variants[0].program);
  if (report.files[0].extension() != kPackage) {
    notify(job.options.on_notice, "Apple's tools know a package by its extension, {}", kPackage);
  }
  return report;
}

}  // namespace edgewise
