#include "compiler/profile_guide.h"

#include <set>

#include "base/checksum.h"
#include "base/notice.h"
#include "exec/feeds.h"

namespace edgewise {
namespace {

/// A fingerprint changes whenever an operator is imported in another way, so a plan from another
/// release is known by what lasts: its inputs, its amount of work and the names of its nodes.
/// Rewrites change the last two a little.
bool is_plan_of(const PlanSummary& plan, const Graph& graph, const TensorLayouts& layouts) {
  constexpr int64_t kOneIn = 10;
  const auto is_alike = [&](const TensorInfo& a, const TensorInfo& b) {
    return a == b || (layouts.contains(a.name) && a.name == b.name && a.dtype == b.dtype &&
                      std::ranges::is_permutation(a.shape, b.shape));
  };
  if (!std::ranges::equal(plan.inputs, describe(graph, graph.inputs), is_alike)) return false;

  std::set<std::string_view> timed, unknown, untimed;
  for (const StepSummary& step : plan.steps) timed.insert(step.nodes.begin(), step.nodes.end());
  unknown = timed;
  int64_t macs = 0;
  for (const Node& node : graph.nodes) {
    macs += node.op.macs(graph.types(node.inputs));
    for (const std::string& name : node.sources) {
      unknown.erase(name);
      // A node that only moves elements may need no step.
      if (!timed.contains(name) && !node.op.has(kMoves)) untimed.insert(name);
    }
  }
  return !timed.empty() && (unknown.size() + untimed.size()) * kOneIn <= timed.size() &&
         std::abs(plan.macs - macs) <= macs / kOneIn;
}

}  // namespace

Shapes ProfileGuide::shapes_for(const ModelFile& file) const {
  Shapes shapes = options_.shapes;
  if (profile_.plans[0].sizes > 1) return shapes;
  const std::vector<TensorInfo>& seen = profile_.plans[0].plan.inputs;
  for (const TensorInfo& input : file.inputs(options_.shapes)) {
    if (!is_open(input) || options_.ranges.contains(input.name)) continue;
    const auto match = std::ranges::find(seen, input.name, &TensorInfo::name);
    if (match == seen.end()) refuse();
    Shape shape(match->shape);
    const auto layout = options_.input_layouts.find(input.name);
    if (layout != options_.input_layouts.end() && layout->second == TensorLayout::kNhwc) {
      shape = permuted(shape, inverse_permutation(channels_last_order(shape.size())));
    }
    shapes.emplace(input.name, to_ints(shape));
    if (profile_.plans.size() == 1) continue;
    notify(options_.on_notice,
           "the profile saw {} sets of shapes; input '{}' gets the most used, {}",
           profile_.plans.size(), input.name, to_string(shape));
  }
  return shapes;
}

Repricing ProfileGuide::prices(const ImportedStage& model, const Target& target) const {
  if (profile_.plans[0].sizes > 1 || model.graph.symbols != nullptr) {
    notify(options_.on_notice,
           "a profile's times hold for one size, so those of {} are not used for many",
           options_.profile.string());
    return nullptr;
  }
  auto runs = std::ranges::find(profile_.plans, to_hex(model.fingerprint),
                                [](const PlanProfile& each) { return each.plan.fingerprint; });
  if (runs == profile_.plans.end()) {
    runs = std::ranges::find_if(profile_.plans, [&](const PlanProfile& each) {
      return is_plan_of(each.plan, model.graph, options_.input_layouts);
    });
  }
  if (runs == profile_.plans.end()) refuse();
  if (Target{runs->plan.cpu, runs->plan.kernel_set} == target) return prices_from(*runs);
  notify(options_.on_notice,
         "the profile {} timed other kernels than this release's for {}, so its times are not used "
         "for them",
         options_.profile.string(), target.cpu);
  return nullptr;
}

void ProfileGuide::refuse() const {
  fail<InputError>(
      "the profile {} is of another model ({}) or of other input shapes; profile this one with "
      "`edgewise run --profile`",
      options_.profile.string(), profile_.model);
}

}  // namespace edgewise
