// Softmax, norms and reductions.
#include "ops/rows.h"
#include "backends/cuda/kernel.h"

namespace edgewise::cuda {
namespace {

struct Reducer {
  OpKind op;
  std::string_view combine;
  std::string_view neutral;
};

constexpr Reducer kReducers[] = {{Op::kReduceSum, "Add", "0"},
                                 {Op::kReduceMean, "Add", "0"},
                                 {Op::kReduceProd, "Mul", "1"},
                                 {Op::kReduceMax, "Max", "-INFINITE"},
                                 {Op::kReduceMin, "Min", "INFINITE"}};

const Reducer* reducer_of(const Step& step) {
  return std::ranges::find(kReducers, step.op.kind(), &Reducer::op);
}

/// The time of a thread that loads `vectors`, one after the other.
double in_series(int64_t vectors) { return 100 * static_cast<double>(vectors); }

/// With a warp for each row, which goes over it `passes` times.
Launch row_launch(std::string_view function, int64_t rows, int64_t columns, int passes) {
  return {.files = {"rows", function},
          .blocks = ceil_div(rows, kThreads / kWarp),
          .nanoseconds = in_series(passes * ceil_div(columns, kWarp * kLanes))};
}

Launches launch_softmax(const Step& step) {
  const std::optional<Normalization> rows = read_rows(step);
  if (!rows) return {};
  Launch launch = row_launch("softmax", rows->rows, rows->columns, 3);
  launch.define("LOGARITHM", step.op == Op::kLogSoftmax);
  launch.bindings = {Binding::operand(0), Binding::output(step)};
  launch.pass(*rows);
  return {launch};
}

Launches launch_norm(const Step& step) {
  const auto* centred = step.op.as<ops::LayerNorm>();
  const std::optional<Normalization> rows =
      read_norm(step, centred != nullptr ? centred->epsilon : step.op.get<ops::RmsNorm>().epsilon);
  if (!rows) return {};
  Launch launch = row_launch("layer_norm", rows->rows, rows->columns, 4);
  launch.define("CENTRES", centred != nullptr);
  launch.bindings = {Binding::operand(0), Binding::operand(1), Binding::operand(2),
                     Binding::output(step)};
  launch.pass(*rows);
  return {launch};
}

bool is_reduction(const Step& step) {
  return reducer_of(step) != std::end(kReducers) && is_plain_float(step);
}

Launches launch_reduction(const Step& step) {
  const std::optional<Folding> folding = read_reduction(step);
  if (!folding) return {};
  const auto& [fold, across] = *folding;
  Launch launch = row_launch("reduce", fold.rows, fold.length, 1);
  if (across) {
    launch.blocks = fold.rows * ceil_div(fold.width, kVectorsAcross * kLanes);
    launch.shared_bytes.fill(kThreads / kWarp * kVectorsAcross * kLanes * sizeof(float));
    launch.nanoseconds = in_series(ceil_div(fold.length, kThreads / kVectorsAcross));
    if (fold.width == 1) launch.nanoseconds += orin::scattered(step.inputs[0].type.count());
  }
  launch.define("ACROSS", across);
  launch.define("COMBINE", reducer_of(step)->combine);
  launch.define("NEUTRAL", reducer_of(step)->neutral);
  launch.bindings = {Binding::operand(0), Binding::output(step)};
  launch.pass(fold);
  return {launch};
}

}  // namespace

void add_rows(Kernels& kernels) {
  const auto propose = [](const Request& request) { return request.in_offered_layouts(1); };
  kernels.push_back(
      {"softmax", is_float_op<Op::kSoftmax, Op::kLogSoftmax>, propose, launch_softmax});
  kernels.push_back(
      {"layer_norm", is_float_op<Op::kLayerNorm, Op::kRmsNorm>, propose, launch_norm});
  kernels.push_back({"reduce", is_reduction, propose_reduction, launch_reduction});
}

}  // namespace edgewise::cuda
