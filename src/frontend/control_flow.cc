#include "frontend/control_flow.h"

#include "frontend/common.h"
#include "frontend/import.h"
#include "graph/size_folding.h"

namespace edgewise::onnx {
namespace {

const Model* subgraph(const Context& c, std::string_view name) {
  const auto found = c.node.graphs.find(name);
  require<InvalidModelError>(found != c.node.graphs.end(), "attribute '{}' is missing", name);
  return found->second.get();
}

bool is_true(const Builder& b, ValueId condition) {
  require(agree(b.type(condition).count(), 1), "its condition must be one value, but is {}",
          to_string(b.type(condition)));
  return known_value(b, condition).get_int(0) != 0;
}

/// The iterations so far, and the most that there may be.
std::pair<Size, Size> read_counter(const Builder& b, ValueId counter) {
  const Sizes sizes = sizes_in(b.graph(), counter).value();
  return {sizes[0], sizes[1]};
}

ValueId make_counter(Builder& b, Size iteration, Size iterations) {
  return b.sizes({DType::kInt64, {2}}, {iteration, iterations});
}

/// Scanned input or output `i`, as the attributes that start with `prefix` describe it.
ControlFlow::Sequence sequence(const Context& c, const std::string& prefix, size_t i) {
  const auto entry = [&](const std::string& name) -> int64_t {
    if (!c.attributes().has(name)) return 0;
    require<InvalidModelError>(i < c.attributes().ints(name).size(), "'{}' has too few values",
                               name);
    return c.attributes().ints(name)[i];
  };
  return {entry(prefix + "_axes"), entry(prefix + "_directions") != 0};
}

/// Hands a Loop or a Scan to the importer. The body's last outputs are the scanned ones.
Outputs start_loop(const Context& c, ControlFlow flow) {
  const size_t handed_on = flow.states.size() + (flow.condition ? 1 : 0);
  require<InvalidModelError>(
      flow.body->inputs.size() == flow.states.size() + (flow.condition ? 2 : flow.inputs.size()) &&
          flow.body->outputs.size() >= handed_on,
      "the inputs and outputs of its body do not match its own");
  for (size_t i = 0; i < flow.body->outputs.size() - handed_on; ++i) {
    flow.outputs.push_back(sequence(c, "scan_output", i));
  }
  deferred(c).flow = std::move(flow);
  return {};
}

Outputs lower_if(const Context& c) {
  const Model* branch = subgraph(c, is_true(c.b, c.input(0)) ? "then_branch" : "else_branch");
  require<InvalidModelError>(branch->inputs.empty(), "a branch cannot have inputs");
  deferred(c).flow = ControlFlow(c.b, branch, 1);
  return {};
}

Outputs lower_loop(const Context& c) {
  ControlFlow flow(c.b, subgraph(c, "body"), c.has(0) ? c.size(0) : Size(INT64_MAX));
  // ONNX says that the body's condition then counts for nothing, but ONNX Runtime heeds it.
  flow.condition = c.has(1) ? c.input(1) : c.b.filled({DType::kBool, {}}, 1);
  for (size_t i = 2; i < c.inputs.size(); ++i) flow.states.push_back({c.input(i)});
  return start_loop(c, std::move(flow));
}

Outputs lower_scan(const Context& c) {
  require<UnsupportedError>(
      c.opset >= 9, "the Scan of opset 8 is not supported; convert the model to a later opset");
  const std::vector<ValueId> all = c.all_inputs();
  const int64_t count = c.integer("num_scan_inputs");
  require<InvalidModelError>(count >= 1 && count <= std::ssize(all), "it cannot scan {} inputs",
                             count);
  std::vector<ControlFlow::Sequence> inputs;
  const auto length = [&](size_t i) { return c.b.shape(inputs[i].values[0])[inputs[i].axis]; };
  for (const ValueId x : std::span(all).last(count)) {
    ControlFlow::Sequence& input = inputs.emplace_back(sequence(c, "scan_input", inputs.size()));
    input.axis = static_cast<int64_t>(checked_axis(input.axis, c.b.type(x).rank()));
    input.values = {x};
    require(agree(length(inputs.size() - 1), length(0)), "its sequences differ in length");
  }
  ControlFlow flow(c.b, subgraph(c, "body"), length(0));
  flow.inputs = std::move(inputs);
  for (const ValueId x : std::span(all).first(all.size() - count)) flow.states.push_back({x});
  return start_loop(c, std::move(flow));
}

void expect_slice(const Declaration& output, const TensorType& earlier, const TensorType& slice) {
  require(agree(earlier, slice), "output '{}' is {} in one iteration and {} in another",
          output.name, to_string(earlier), to_string(slice));
}

ValueId stack(Builder& b, std::span<const ValueId> slices, size_t axis) {
  std::vector<ValueId> parts;
  for (const ValueId slice : slices) parts.push_back(with_new_axis(b, slice, axis));
  return b.concat(parts, axis);
}

ValueId whole_of(Builder& b, ControlFlow::Sequence output, const Declaration& declared) {
  if (output.gathered) {
    const ValueId whole = output.is_reversed ? reversed(b, *output.gathered, 0) : *output.gathered;
    Dims order = all_axes(b.type(whole).rank());
    std::rotate(order.begin(), order.begin() + 1,
                order.begin() + 1 + checked_axis(output.axis, order.size()));
    return b.transpose(whole, order);
  }
  if (output.values.empty()) {
    TensorType type{describe(declared).dtype, declared.shape.value_or(Shape())};
    std::ranges::replace(type.shape, Size(kDynamic), Size(0));
    type.shape.insert(checked_axis(output.axis, type.rank() + 1), 0);
    return b.constant(Tensor(type));
  }
  if (output.is_reversed) std::ranges::reverse(output.values);
  return stack(b, output.values, checked_axis(output.axis, b.type(output.values[0]).rank() + 1));
}

}  // namespace

Deferred& deferred(const Context& c) {
  require(c.deferred != nullptr, "{} cannot be part of another operator", c.node.op);
  return *c.deferred;
}

ControlFlow::ControlFlow(Builder& b, const Model* subgraph, Size iterations)
    : body(subgraph), counter(make_counter(b, 0, iterations)) {}

bool ControlFlow::goes_on(Builder& b, bool may_roll) {
  // Beyond this many iterations, unrolling costs more time and memory than it saves.
  constexpr int64_t kMostUnrolled = 1024;
  const auto [iteration, iterations] = read_counter(b, counter);
  if (!rolls) {
    const bool is_known =
        !iterations.is_open() && (!condition || b.graph().constant(*condition) != nullptr);
    const Size expected = iterations.typical() < INT32_MAX ? iterations : iteration;
    if (!may_roll || (is_known && expected <= kMostUnrolled) || iteration == iterations) {
      return iteration < iterations && (!condition || is_true(b, *condition));
    }
    rolls = true;
  }
  if (!has_more) {
    const bool is_endless = iterations.typical() > Bounds::kFarthest;
    has_more =
        b.sizes({DType::kBool, {}}, {is_endless ? Size(1) : flag_if_less(iteration, iterations)});
    for (Sequence& output : outputs) {
      if (output.gathered || output.values.empty()) continue;
      output.gathered = stack(b, std::exchange(output.values, {}), 0);
    }
    throw ValueNeeded{condition.value_or(*has_more)};
  }
  const bool goes_on = is_true(b, *has_more) && (!condition || is_true(b, *condition));
  has_more.reset();
  return goes_on;
}

Operands ControlFlow::body_inputs(Builder& b) const {
  const auto [iteration, iterations] = read_counter(b, counter);
  Operands values;
  if (condition) {
    values = {b.sizes({DType::kInt64, {}}, {iteration}), b.filled(b.type(*condition), 1)};
  }
  for (const State& state : states) values.emplace_back(state.value);
  for (const Sequence& input : inputs) {
    values.emplace_back(pick(b, input.values[0], input.axis,
                             input.is_reversed ? iterations - 1 - iteration : iteration));
  }
  return values;
}

void ControlFlow::take_body_outputs(Builder& b, std::span<const ValueId> values) {
  if (condition) condition = values[0];
  const std::span handed_on =
      values.first(values.size() - outputs.size()).subspan(condition ? 1 : 0);
  const bool is_branch = states.size() != handed_on.size();
  states.resize(handed_on.size());
  for (size_t i = 0; i < states.size(); ++i) {
    State& state = states[i];
    const ValueId before = std::exchange(state.value, handed_on[i]);
    if (is_branch || before == state.value) continue;
    state.varies = true;
    const Shape &old = b.shape(before), &now = b.shape(state.value);
    for (size_t axis = 0; axis < now.size() && old.size() == now.size(); ++axis) {
      if (old[axis] != now[axis]) state.growing |= 1U << axis;
    }
  }
  for (size_t i = 0, first = values.size() - outputs.size(); i < outputs.size(); ++i) {
    Sequence& output = outputs[i];
    output.values.push_back(values[first + i]);
    TensorType earlier = b.type(output.gathered.value_or(output.values[0]));
    if (output.gathered) earlier.shape.erase(0);
    expect_slice(body->outputs[first + i], earlier, b.type(output.values.back()));
  }
  const auto [iteration, iterations] = read_counter(b, counter);
  counter = make_counter(b, iteration + 1, iterations);
}

Outputs ControlFlow::finish(Builder& b) const {
  Outputs values;
  for (const State& state : states) values.push_back(state.value);
  const auto declared = std::span(body->outputs).last(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    values.push_back(whole_of(b, outputs[i], declared[i]));
  return values;
}

void ControlFlow::pack(Packer& packer) {
  packer.note(fmt::format("{} {} {}", static_cast<const void*>(body), rolls, has_more.has_value()));
  rolls ? packer.pack_counter(counter) : packer.pack(counter);
  if (has_more) packer.pack(*has_more);
  if (condition) packer.pack(*condition);
  for (State& state : states) {
    packer.note(fmt::format("{} {}", state.varies, state.growing));
    rolls&& state.varies ? packer.pack_varying(state.value, state.growing)
                         : packer.pack(state.value);
  }
  for (Sequence& input : inputs) packer.pack(input.values[0]);
  for (Sequence& output : outputs) {
    packer.note(output.gathered ? "gathered" : "slices");
    if (output.gathered && !output.values.empty()) {
      packer.pack_appended(*output.gathered, std::exchange(output.values, {})[0]);
    } else if (output.gathered) {
      packer.pack_varying(*output.gathered, 1);
    }
    for (ValueId& slice : output.values) packer.pack(slice);
  }
}

Lowerings control_flow_lowerings() {
  return {
      {"If", lower_if, 1, "else_branch:graph then_branch:graph"},
      {"Loop", lower_loop, kAnyCount, "body:graph"},
      {"Scan", lower_scan, kAnyCount,
       "body:graph num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions"},
  };
}

}  // namespace edgewise::onnx
