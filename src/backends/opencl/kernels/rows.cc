// Softmax, LayerNorm and reductions.
#include "ops/rows.h"
#include "backends/opencl/kernels/operands.h"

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

Launches launch_softmax(const Family& family, const Step& step) {
  const std::optional<Normalization> rows = read_rows(step);
  if (!rows) return {};
  Launch launch = softmax_launch(family, *rows, step.op == Op::kLogSoftmax);
  launch.bindings = {operand(0), zeros(), output_of(step)};
  return {launch};
}

Launches launch_layer_norm(const Family& family, const Step& step) {
  const std::optional<Normalization> rows = read_norm(step, step.op.get<ops::LayerNorm>().epsilon);
  if (!rows) return {};
  Launch launch =
      fold_launch("layer_norm", family, rows->rows, ceil_div(rows->columns, family.lanes), 20);
  launch.bindings = {operand(0), operand(1), operand(2), output_of(step)};
  launch.pass(*rows);
  return {launch};
}

Launches launch_reduction(const Family& family, const Step& step) {
  const std::optional<Folding> folding = read_reduction(step);
  if (!folding) return {};
  const auto& [fold, across] = *folding;
  Launch launch =
      across ? fold_launch("reduce", family, ceil_div(fold.width, family.lanes), fold.length, 4)
             : fold_launch("reduce", family, fold.rows, ceil_div(fold.length, family.lanes), 4);
  if (across) launch.grid[2] = fold.rows;
  const Reduction& reduction = *find_reduction(step.op);
  launch.define("ACROSS", across);
  launch.define("COMBINE", reduction.combine);
  launch.define("NEUTRAL", reduction.neutral);
  launch.bindings = {operand(0), output_of(step)};
  launch.pass(fold);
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
