#include "api/export_job.h"
#include "targets/ane/export.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

/// The enumerations of the two have the same values.
ane::Options ane_options(const ExportOptions& options) {
  return {static_cast<ane::Options::Weights>(options.weights),
          static_cast<ane::Options::Prefer>(options.prefer),
          static_cast<ane::Options::Form>(options.form),
          static_cast<ane::Options::Heads>(options.heads), options.packages};
}

ExportReport::LoadProxies proxies_of(const ane::Proxies& proxies) {
  return {proxies.operators, proxies.largest_batch, proxies.depth};
}

}  // namespace

ExportReport export_for_ane(const SourceModel& source, const fs::path& output,
                            const ExportOptions& options) {
  ExportReport report{.target = "ane", .chosen = "planned", .chosen_by = "estimate"};
  const auto write = [&](const ane::Variant& variant, const fs::path& path) {
    source.check_output(path);
    options.on_stage(fmt::format("writing '{}'", variant.name));
    ane::Report written = in_context(source.path().string(), [&] {
      return ane::export_packages(source.graph(), path, variant.options);
    });
    ExportVariant& entry =
        report.variants.emplace_back(ExportVariant{.name = variant.name,
                                                   .estimated_ms = written.estimated_seconds * 1000,
                                                   .transposes = written.transposes});
    for (const fs::path& package : written.packages) {
      entry.files.push_back(package);
      report.files.push_back(package);
    }
    return written;
  };

  const ane::Options chosen = ane_options(options);
  const ane::Report written = write({report.chosen, chosen}, output);
  report.before = proxies_of(written.before);
  report.after = proxies_of(written.after);
  for (const auto& [name, new_name] : written.renamed) report.renamed.push_back({name, new_name});
  for (const std::string& notice : written.notices) options.on_notice(notice);
  if (!options.variants) return report;
  for (const ane::Variant& variant : ane::variants(source.graph(), chosen)) {
    write(variant, beside(output, ".mlpackage", fmt::format(".{}.mlpackage", variant.name)));
  }
  return report;
}

}  // namespace edgewise
