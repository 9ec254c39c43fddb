#include "frontend/control_flow.h"

#include "frontend/common.h"
#include "frontend/import.h"

namespace edgewise::onnx {
namespace {

const Model* subgraph(const Context& c, std::string_view name) {
  const auto found = c.node.graphs.find(name);
  require<InvalidModelError>(found != c.node.graphs.end(), "attribute '{}' is missing", name);
  return found->second.get();
}

bool is_true(const Builder& b, ValueId condition) {
  require(b.type(condition).count() == 1, "its condition must be one value, but is {}",
          to_string(b.type(condition)));
  return known_value(b, condition).get_int(0) != 0;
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
  deferred(c).flow = ControlFlow{branch};
  return {};
}

Outputs lower_loop(const Context& c) {
  ControlFlow flow{subgraph(c, "body"), c.has(0) ? c.known_integer(0) : INT64_MAX};
  // ONNX says that the body's condition then counts for nothing, but ONNX Runtime heeds it.
  flow.condition = c.has(1) ? c.input(1) : c.b.filled({DType::kBool, {}}, 1);
  for (size_t i = 2; i < c.inputs.size(); ++i) flow.states.push_back(c.input(i));
  return start_loop(c, std::move(flow));
}

Outputs lower_scan(const Context& c) {
  require<UnsupportedError>(
      c.opset >= 9, "the Scan of opset 8 is not supported; convert the model to a later opset");
  ControlFlow flow{.body = subgraph(c, "body"), .states = c.all_inputs()};
  const int64_t count = c.integer("num_scan_inputs");
  require<InvalidModelError>(count >= 1 && count <= std::ssize(flow.states),
                             "it cannot scan {} inputs", count);
  for (const ValueId x : std::span(flow.states).last(count)) {
    ControlFlow::Sequence input = sequence(c, "scan_input", flow.inputs.size());
    input.axis = static_cast<int64_t>(checked_axis(input.axis, c.b.type(x).rank()));
    input.values = {x};
    const int64_t length = c.b.shape(x)[input.axis];
    require(flow.inputs.empty() || length == flow.iterations, "its sequences differ in length");
    flow.iterations = length;
    flow.inputs.push_back(std::move(input));
  }
  flow.states.resize(flow.states.size() - count);
  return start_loop(c, std::move(flow));
}

ValueId stack(Builder& b, const ControlFlow::Sequence& output, const Declaration& declared) {
  if (output.values.empty()) {
    TensorType type{describe(declared).dtype, declared.shape.value_or(Shape())};
    std::ranges::replace(type.shape, kDynamic, 0);
    type.shape.insert(checked_axis(output.axis, type.rank() + 1), 0);
    return b.constant(Tensor(type));
  }
  const TensorType slice = b.type(output.values[0]);
  const size_t axis = checked_axis(output.axis, slice.rank() + 1);
  std::vector<ValueId> parts;
  for (const ValueId value : output.values) {
    require(b.type(value) == slice, "output '{}' is {} in one iteration and {} in another",
            declared.name, to_string(slice), to_string(b.type(value)));
    parts.push_back(with_new_axis(b, value, axis));
  }
  if (output.is_reversed) std::ranges::reverse(parts);
  return b.concat(parts, axis);
}

}  // namespace

Deferred& deferred(const Context& c) {
  require(c.deferred != nullptr, "{} cannot be part of another operator", c.node.op);
  return *c.deferred;
}

bool ControlFlow::goes_on(const Builder& b) const {
  return iteration < iterations && (!condition || is_true(b, *condition));
}

Operands ControlFlow::body_inputs(Builder& b) const {
  Operands values;
  if (condition) values = {b.constant(Tensor::of_ints({}, std::array{iteration})), condition};
  values.insert(values.end(), states.begin(), states.end());
  for (const auto& [axis, is_reversed, whole] : inputs) {
    values.emplace_back(
        pick(b, whole[0], axis, is_reversed ? iterations - 1 - iteration : iteration));
  }
  return values;
}

void ControlFlow::take_body_outputs(std::span<const ValueId> values) {
  if (condition) condition = values[0];
  auto scanned = values.end() - std::ssize(outputs);
  states.assign(values.begin() + (condition ? 1 : 0), scanned);
  for (Sequence& output : outputs) output.values.push_back(*scanned++);
  ++iteration;
}

Outputs ControlFlow::finish(Builder& b) const {
  Outputs values = states;
  const auto declared = std::span(body->outputs).last(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) values.push_back(stack(b, outputs[i], declared[i]));
  return values;
}

void ControlFlow::for_each_value(const std::function<void(ValueId&)>& visit) {
  if (condition) visit(*condition);
  std::ranges::for_each(states, visit);
  for (Sequence& input : inputs) std::ranges::for_each(input.values, visit);
  for (Sequence& output : outputs) std::ranges::for_each(output.values, visit);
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
