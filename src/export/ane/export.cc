#include "export/ane/export.h"

#include <fmt/ranges.h>

#include <deque>

#include "export/ane/ane.h"
#include "export/ane/costs.h"
#include "export/ane/hazards.h"
#include "export/ane/lower.h"
#include "formats/coreml/package.h"

namespace edgewise::ane {
namespace {

namespace fs = std::filesystem;
using coreml::Feature;
using coreml::Program;

constexpr std::string_view kExtension = ".mlpackage";

/// The first few of `items`, and how many are left.
std::string some_of(const std::vector<std::string>& items, std::string_view separator) {
  constexpr size_t kShown = 5;
  const size_t shown = std::min(items.size(), kShown);
  return fmt::format("{}{}", fmt::join(std::span(items).first(shown), separator),
                     shown < items.size() ? fmt::format(" and {} more", items.size() - shown) : "");
}

Graph prepare_and_check(const Graph& written) {
  Graph graph = prepare(written);
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      const TensorType& type = graph.type(port.value);
      require(type.rank() <= target().max_rank && type.count() > 0,
              "'{}' is {}, but Core ML takes at most {} dimensions, and no empty one", port.name,
              to_string(type), target().max_rank);
    }
  }
  require(!graph.inputs.empty(), "Core ML takes no model without inputs");
  std::vector<std::string> refused;
  for (const Node& node : graph.nodes) {
    if (const std::optional<std::string> reason = refusal(graph, node)) {
      refused.push_back(fmt::format("'{}': {}", fmt::join(node.sources, "', '"), *reason));
    }
  }
  require(refused.empty(), "some nodes cannot go to Core ML; export the model without them:\n  {}",
          some_of(refused, "\n  "));
  return graph;
}

/// Names that are identifiers already have the first pick, and inputs have it before outputs.
void rename_features(Program& program) {
  coreml::Identifiers identifiers;
  std::set<std::string> kept;
  std::vector<Feature*> others;
  for (auto* features : {&program.inputs, &program.outputs}) {
    for (Feature& feature : *features) {
      if (coreml::Identifiers::is_valid(feature.name) && kept.insert(feature.name).second) {
        identifiers.take(feature.name);
      } else {
        others.push_back(&feature);
      }
    }
  }
  for (Feature* feature : others) feature->name = identifiers.take(feature->name);
}

/// Core ML names ports by identifiers, and has no scalars and no integers but int32.
void report_ports(const Graph& graph, const std::vector<Port>& ports, const Program& program,
                  const std::vector<Feature>& features, Report& report) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string &name = ports[i].name, &new_name = features[i].name;
    const TensorType &type = graph.type(ports[i].value), &new_type = program.type(features[i].var);
    if (name != new_name) report.renamed.emplace_back(name, new_name);
    if (name == new_name && type == new_type) continue;
    report.notices.push_back(fmt::format("'{}' {} is '{}' {} in Core ML", name, to_string(type),
                                         new_name, to_string(new_type)));
  }
}

void report_hazards(const Program& program, std::vector<std::string>& notices) {
  using Kind = Hazard::Kind;
  std::map<Kind, std::vector<std::string>> nodes;
  for (const auto& [kind, op] : find_hazards(program)) {
    const std::string name = fmt::format("'{}'", op->source);
    if (nodes[kind].empty() || nodes[kind].back() != name) nodes[kind].push_back(name);
  }
  const auto tell = [&](Kind kind, std::string_view text) {
    if (!nodes.contains(kind)) return;
    notices.push_back(fmt::format("{}: {}", text, some_of(nodes[kind], ", ")));
  };
  tell(Kind::kFloat32, "float16 would spoil these, so they stay in float32, off the Neural Engine");
  tell(Kind::kTooLong, fmt::format("axes longer than {} may keep these off the Neural Engine",
                                   target().max_extent));
  tell(Kind::kOffEngine, "gathers and integer arithmetic may run on the CPU");
}

std::vector<Program> make_programs(const Graph& written, const Options& options, Report& report) {
  const Graph graph = prepare_and_check(written);
  Program whole = lower(graph, options);
  rename_features(whole);
  report.before = proxies_of(written);
  report_ports(graph, graph.inputs, whole, whole.inputs, report);
  report_ports(graph, graph.outputs, whole, whole.outputs, report);
  report_hazards(whole, report.notices);
  for (const coreml::Operation& op : whole.operations) {
    report.estimated_seconds += seconds(whole, op);
    if (op.type == "transpose") ++report.transposes;
  }

  const bool to_int8 = options.weights == Options::Weights::kInt8;
  const bool keeps_int8 = options.weights == Options::Weights::kAuto &&
                          std::ranges::count(written.nodes, Op::kDequantize, &Node::op) > 0;
  std::vector<Program> parts = split(whole, options.packages);
  for (Program& part : parts) {
    if (to_int8 || keeps_int8) store_weights_as_int8(part, to_int8);
    const Proxies own = proxies_of(part);
    report.after = {std::max(report.after.operators, own.operators),
                    std::max(report.after.largest_batch, own.largest_batch),
                    std::max(report.after.depth, own.depth)};
    report.estimated_seconds += target().costs.call_seconds;
  }
  return parts;
}

fs::path part_path(fs::path path, size_t index, size_t count) {
  if (!path.has_filename()) path = path.parent_path();
  if (count == 1) return path;
  if (path.extension() == kExtension) path.replace_extension();
  return path += fmt::format("-{}of{}{}", index + 1, count, kExtension);
}

}  // namespace

Report export_packages(const Graph& graph, const fs::path& path, const Options& options) {
  Report report;
  const std::vector<Program> parts = make_programs(graph, options, report);
  // None is put in place before all are written.
  std::deque<coreml::StagedPackage> staged;
  for (size_t i = 0; i < parts.size(); ++i) {
    report.packages.push_back(part_path(path, i, parts.size()));
    staged.emplace_back(report.packages[i]).write(parts[i]);
  }
  for (coreml::StagedPackage& package : staged) package.commit();
  if (report.packages[0].extension() != kExtension) {
    report.notices.push_back(
        fmt::format("Apple's tools know a package by its extension, {}", kExtension));
  }
  return report;
}

std::vector<Variant> variants(const Graph& graph, const Options& chosen) {
  const auto with = [&](auto Options::*member, auto value) {
    Options options = chosen;
    options.*member = value;
    return options;
  };
  const Variant candidates[] = {
      {"speed", with(&Options::prefer, Options::Prefer::kSpeed)},
      {"load-time", with(&Options::prefer, Options::Prefer::kLoadTime)},
      {"linear", with(&Options::form, Options::Form::kLinear)},
      {"conv", with(&Options::form, Options::Form::kConv)},
      {"split-heads", with(&Options::heads, Options::Heads::kSplit)},
      {"whole-heads", with(&Options::heads, Options::Heads::kWhole)},
  };
  const Graph prepared = prepare_and_check(graph);
  std::vector<std::vector<coreml::Operation>> seen = {lower(prepared, chosen).operations};
  std::vector<Variant> distinct;
  for (const Variant& candidate : candidates) {
    std::vector<coreml::Operation> operations = lower(prepared, candidate.options).operations;
    if (std::ranges::find(seen, operations) != seen.end()) continue;
    seen.push_back(std::move(operations));
    distinct.push_back(candidate);
  }
  return distinct;
}

}  // namespace edgewise::ane
