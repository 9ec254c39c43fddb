// Arithmetic, activations, copies and Pad, all on cl/elementwise.cl.
#include "backends/opencl/kernels/operands.h"
#include "base/loop_nest.h"

namespace edgewise::opencl {
namespace {

static_assert(kMostLoops >= kMaxModes);

std::optional<Operation> binary_of(const Op& op) {
  constexpr std::pair<OpKind, Operation> kBinaries[] = {
      {Op::kAdd, kAdd}, {Op::kSub, kSub}, {Op::kMul, kMul},     {Op::kDiv, kDiv},
      {Op::kMax, kMax}, {Op::kMin, kMin}, {Op::kPRelu, kPRelu}, {Op::kPow, kPow}};
  for (const auto& [kind, operation] : kBinaries) {
    if (op == kind) return operation;
  }
  return std::nullopt;
}

Activation activation_of(const Step& step) {
  return binary_of(step.op) ? step.op.activation() : step.op.get<Activation>();
}

bool is_arithmetic(const Step& step) {
  return (binary_of(step.op) || step.op.as<Activation>()) && is_plain_float(step) &&
         has_kernel(activation_of(step));
}

std::string_view type_of_size(size_t size) {
  return size == 1 ? "uchar" : size == 2 ? "ushort" : size == 4 ? "uint" : "uint2";
}

Level level_of(const Loop& loop) {
  const Positions& s = loop.strides;
  return {narrow(loop.extent), {narrow(s[0]), narrow(s[1]), narrow(s[2])}};
}

/// What to do with one or two inputs of a step, from `first_input` on.
struct Work {
  /// Of the output, then of those inputs.
  InlineVector<Layout, kMaxLoopOperands> layouts;
  size_t first_input = 0;
  Operation operation = kFirst;
  Activation activation;
};

Launches launch_work(const Family& family, const Step& step, const Work& work) {
  std::optional<LoopNest> nest = LoopNest::over(work.layouts);
  if (!nest) return {};
  const DType dtype = step.output().type.dtype;
  const int lanes = dtype == DType::kFloat32 ? family.lanes : 1;
  const bool has_rows = !nest->loops.empty() && nest->loops.back().strides[0] == 1;
  const Loop row = has_rows ? nest->take_innermost() : Loop{};
  const int64_t items_in_row = ceil_div(row.extent, lanes), items = nest->count() * items_in_row;

  Elements elements{.items = narrow(items),
                    .items_in_row = narrow(items_in_row),
                    .row = level_of(row),
                    .operation = work.operation};
  std::ranges::transform(nest->offsets, elements.offsets, narrow);
  while (!nest->loops.empty()) elements.loops[elements.depth++] = level_of(nest->take_innermost());

  Launch launch = launch_of("elementwise", family, family.lanes);
  if (lanes == 1) {
    launch.define("BITS", type_of_size(size_of(dtype)));
  } else {
    launch.define("POWER", work.operation == kPow);
    std::tie(elements.alpha, elements.beta) = define_activation(launch, work.activation);
  }
  launch.bindings = {operand(work.first_input), operand(work.first_input + work.layouts.size() - 2),
                     output_of(step)};
  launch.spread(items);
  launch.group = {family.serial ? 256 : family.groups[0][0] * family.groups[0][1], 1};
  launch.operations = 20 * (elements.depth + 1) + 4 * lanes;
  for (size_t i = 1; i < work.layouts.size(); ++i) {
    const bool gathers = row.strides[i] != 0 && row.strides[i] != 1;
    launch.operations += lanes * family.buffer_load * (gathers ? 8 : 1);
  }
  launch.pass(elements);
  return {std::move(launch)};
}

Launches launch_elementwise(const Family& family, const Step& step) {
  Work work{.layouts = {step.output().layout}, .operation = binary_of(step.op).value_or(kFirst)};
  for (const Operand& input : step.inputs) work.layouts.push_back(input.layout);
  if (!step.is_copy()) work.activation = activation_of(step);
  return launch_work(family, step, work);
}

/// Fills the output with the value, then copies the input into it.
Launches launch_pad(const Family& family, const Step& step) {
  const std::optional<Layout> inside = place_in_padding(step);
  if (!inside) return {};
  const Launches fill = launch_work(family, step, {{step.output().layout, padding_value(step)}, 1});
  const Launches copy = launch_work(family, step, {{*inside, step.inputs[0].layout}});
  return fill.empty() || copy.empty() ? Launches{} : Launches{fill[0], copy[0]};
}

}  // namespace

void add_elementwise(Kernels& kernels, const Family& family) {
  const auto own = std::cref(family);
  const auto propose = [](const Request& r) { return r.in_offered_layouts(r.step.inputs.size()); };
  kernels.push_back({"copy", moves<Op::kCopy>, propose, std::bind_front(launch_elementwise, own)});
  kernels.push_back({"pad", moves<Op::kPad>, propose_pad, std::bind_front(launch_pad, own)});
  kernels.push_back(
      {"elementwise", is_arithmetic, propose, std::bind_front(launch_elementwise, own)});
}

}  // namespace edgewise::opencl
