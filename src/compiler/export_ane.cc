#include "compiler/export_job.h"
#include "export/ane/export.h"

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

fs::path variant_package(const fs::path& output, const ane::Variant& variant) {
  return beside(output, ".mlpackage", fmt::format(".{}.mlpackage", variant.name));
}

/// The packages that take the place of `whole`, if it is cut.
void add_parts(FileGuard& files, const fs::path& whole, int count) {
  if (count == 1) return;
  for (int number = 1; number <= count; ++number) {
    files.writes(beside(whole, ".mlpackage", fmt::format("-{}of{}.mlpackage", number, count)));
  }
}

}  // namespace

ExportReport export_for_ane(const SourceModel& source, const fs::path& output,
                            const ExportOptions& options, FileGuard& files) {
  const ane::Options chosen = ane_options(options);
  const std::vector<ane::Variant> variants = in_context(source.path().string(), [&] {
    return options.variants ? ane::variants(source.graph(), chosen) : std::vector<ane::Variant>();
  });
  add_parts(files, output, options.packages);
  for (const ane::Variant& variant : variants) {
    files.writes(variant_package(output, variant));
    add_parts(files, variant_package(output, variant), options.packages);
  }

  ExportReport report{.target = "ane", .chosen = "planned", .chosen_by = "estimate"};
  const auto write = [&](const ane::Variant& variant, const fs::path& path) {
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

  const ane::Report written = write({report.chosen, chosen}, output);
  report.before = proxies_of(written.before);
  report.after = proxies_of(written.after);
  for (const auto& [name, new_name] : written.renamed) report.renamed.push_back({name, new_name});
  for (const std::string& notice : written.notices) options.on_notice(notice);
  for (const ane::Variant& variant : variants) write(variant, variant_package(output, variant));
  return report;
}

}  // namespace edgewise
