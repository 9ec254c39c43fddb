// Softmax, LayerNorm and reductions.
#include "ops/rows.h"
#include "backends/opencl/kernels/operands.h"
#include "base/loop_nest.h"

namespace edgewise::opencl {
namespace {

struct Reduction {
  OpKind op;
  std::string_view combine;
  std::string_view neutral;
};

constexpr Reduction kReductions[] = {{Op::kReduceSum, "plus", "0.0f"},
                                     {Op::kReduceMean, "plus", "0.0f"},
                                     {Op::kReduceProd, "times", "1.0f"},
                                     {Op::kReduceMax, "larger", "(-INFINITY)"},
                                     {Op::kReduceMin, "smaller", "INFINITY"}};

const Reduction* find_reduction(const Op& op) {
  const Reduction* reduction = std::ranges::find(kReductions, op.kind(), &Reduction::op);
  return reduction == std::end(kReductions) ? nullptr : reduction;
}

/// Each of `rows` folds goes over `vectors` vectors, at `operations` for each lane.
Launch fold_launch(std::string_view function, const Family& family, int64_t rows, int64_t vectors,
                   double operations) {
  constexpr int64_t kTeam = 32;
  static_assert(kTeam <= kLargestTeam);
  Launch launch = launch_of(function, family, family.lanes);
  launch.teams = !family.serial;
  launch.define("TEAMS", launch.teams);
  const int64_t members = launch.teams ? kTeam : 1;
  if (launch.teams) launch.group = {members, 1};
  launch.grid = {members, rows, 1};
  launch.operations =
      static_cast<double>((ceil_div(vectors, members) + 2) * family.lanes) * operations + members;
  return launch;
}

std::optional<Normalization> read_rows(const Step& step) {
  const Shape& shape = step.output().shape();
  const std::optional<Index> x = rows_of(step.inputs[0].layout, shape[1]);
  const std::optional<Index> y = rows_of(step.output().layout, shape[1]);
  if (!x || !y) return std::nullopt;
  return Normalization{narrow(shape[0]), narrow(shape[1]), *x, *y};
}

Launches launch_softmax(const Family& family, const Step& step) {
  const std::optional<Normalization> rows = read_rows(step);
  if (!rows) return {};
  Launch launch = softmax_launch(family, *rows, step.op == Op::kLogSoftmax);
  launch.bindings = {operand(0), zeros(), output_of(step)};
  return {launch};
}

Launches launch_layer_norm(const Family& family, const Step& step) {
  std::optional<Normalization> rows = read_rows(step);
  const Layout &scale = step.inputs[1].layout, &bias = step.inputs[2].layout;
  if (!rows || !scale.is_contiguous() || !bias.is_contiguous()) return {};
  rows->scale = narrow(scale.offset());
  rows->bias = narrow(bias.offset());
  rows->epsilon = static_cast<float>(step.op.get<ops::LayerNorm>().epsilon);
  Launch launch =
      fold_launch("layer_norm", family, rows->rows, ceil_div(rows->columns, family.lanes), 20);
  launch.bindings = {operand(0), operand(1), operand(2), output_of(step)};
  launch.pass(*rows);
  return {launch};
}

std::vector<Step> propose_reduction(const Request& request) {
  std::vector<Step> steps;
  for (const Layout& layout : request.offers[0]) {
    steps.emplace_back(request.step).inputs[0].layout = layout;
  }
  return steps;
}

/// Of one operand of a loop nest.
std::optional<Index> index_in(const LoopNest& nest, size_t i) {
  Modes modes;
  for (const Loop& loop : nest.loops) modes.push_back({loop.extent, loop.strides[i]});
  return index_of(Layout(modes, nest.offsets[i]));
}

Launches launch_reduction(const Family& family, const Step& step) {
  const int64_t length = step.inputs[0].shape()[1];
  const std::optional<Layout::Rows> rows = step.inputs[0].layout.rows(length);
  std::optional<LoopNest> nest =
      rows ? LoopNest::over(std::array{step.output().layout, rows->starts}) : std::nullopt;
  if (!nest) return {};
  const bool across = !rows->within.is_identity();
  const bool adjacent = !nest->loops.empty() && nest->loops.back().strides == Positions{1, 1};
  const int64_t width = across && adjacent ? nest->take_innermost().extent : 1;
  const std::optional<Index> y = index_in(*nest, 0), x = index_in(*nest, 1);
  const std::optional<Index> along = index_of(rows->within);
  if (!x || !y || !along) return {};

  Launch launch =
      across ? fold_launch("reduce", family, ceil_div(width, family.lanes), length, 4)
             : fold_launch("reduce", family, nest->count(), ceil_div(length, family.lanes), 4);
  if (across) launch.grid[2] = nest->count();
  const Reduction& reduction = *find_reduction(step.op);
  launch.define("ACROSS", across);
  launch.define("COMBINE", reduction.combine);
  launch.define("NEUTRAL", reduction.neutral);
  launch.bindings = {operand(0), output_of(step)};
  launch.pass(Fold{narrow(nest->count()), narrow(width), narrow(length), *x, *y, *along,
                   step.op == Op::kReduceMean ? static_cast<float>(length) : 1});
  return {launch};
}

}  // namespace

Launch softmax_launch(const Family& family, const Normalization& arguments, bool logarithm) {
  Launch launch =
      fold_launch("softmax", family, arguments.rows, ceil_div(arguments.columns, family.lanes), 50);
  launch.define("LOGARITHM", logarithm);
  launch.pass(arguments);
  return launch;
}

void add_rows(Kernels& kernels, const Family& family) {
  const auto own = std::cref(family);
  const auto propose = [](const Request& request) { return request.in_offered_layouts(1); };
  kernels.push_back({"softmax", is_float_op<Op::kSoftmax, Op::kLogSoftmax>, propose,
                     std::bind_front(launch_softmax, own)});
  kernels.push_back({"layer_norm", is_float_op<Op::kLayerNorm>, propose,
                     std::bind_front(launch_layer_norm, own)});
  kernels.push_back(
      {"reduce",
       [](const Step& step) { return find_reduction(step.op) != nullptr && is_plain_float(step); },
       propose_reduction, std::bind_front(launch_reduction, own)});
}

}  // namespace edgewise::opencl
