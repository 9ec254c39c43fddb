#include "frontend/iteration.h"

#include "frontend/import.h"
#include "frontend/spelling.h"

namespace edgewise::onnx {
namespace {

/// Entry `i` of a list attribute whose default is all zeros.
int64_t entry(const Site& s, std::string_view name, size_t i) {
  if (!s.attributes().has(name)) return 0;
  const Ints& list = s.attributes().ints(name);
  require(i < list.size(), "'{}' has too few values", name);
  return list[i];
}

}  // namespace

const Model& graph_of(const Node& node, std::string_view name) {
  const auto found = node.graphs.find(name);
  require(found != node.graphs.end(), "attribute '{}' is missing", name);
  return *found->second;
}

bool is_true(const Builder& b, ValueId condition) {
  require(b.type(condition).count() == 1, "its condition must be one value, but is {}",
          to_string(b.type(condition)));
  const Tensor* known = b.graph().constant(condition);
  if (known == nullptr) throw Undecided{condition};
  return known->get_int(0) != 0;
}

Iteration::Iteration(const Site& s)
    : body_(&graph_of(s.node, "body")), is_scan_(s.node.op == "Scan") {
  is_scan_ ? start_scan(s) : start_loop(s);
  const size_t handed_on = states_.size() + (is_scan_ ? 0 : 1);
  require(body_->inputs.size() == states_.size() + (is_scan_ ? inputs_.size() : 2) &&
              body_->outputs.size() >= handed_on,
          "the inputs and outputs of its body do not match its own");
  for (size_t i = 0; i < body_->outputs.size() - handed_on; ++i) {
    outputs_.push_back(
        {entry(s, "scan_output_axes", i), entry(s, "scan_output_directions", i) != 0});
  }
}

void Iteration::start_loop(const Site& s) {
  if (s.has(0)) {
    require(s.known(0).count() == 1, "its trip count must be one value");
    turns_ = s.known(0).get_int(0);
  }
  // ONNX says that the body's condition then counts for nothing, but ONNX Runtime heeds it.
  condition_ = s.has(1) ? s.input(1) : s.b.filled({DType::kBool, {}}, 1);
  for (size_t i = 2; i < s.inputs.size(); ++i) states_.push_back(s.input(i));
}

void Iteration::start_scan(const Site& s) {
  require(s.opset >= 9, "the Scan of opset 8 is not supported; convert the model to a later opset");
  states_ = s.all_inputs();
  const int64_t count = s.attributes().integer("num_scan_inputs");
  require(count >= 1 && count <= std::ssize(states_), "it cannot scan {} inputs", count);
  for (const ValueId x : std::span(states_).last(count)) {
    const size_t axis =
        checked_axis(entry(s, "scan_input_axes", inputs_.size()), s.b.type(x).rank());
    require(inputs_.empty() || s.b.shape(x)[axis] == turns_, "its sequences differ in length");
    turns_ = s.b.shape(x)[axis];
    inputs_.push_back(
        {static_cast<int64_t>(axis), entry(s, "scan_input_directions", inputs_.size()) != 0, {x}});
  }
  states_.resize(states_.size() - count);
}

bool Iteration::goes_on(const Builder& b) const {
  return turn_ < turns_ && (!condition_ || is_true(b, *condition_));
}

Outputs Iteration::body_inputs(Builder& b) const {
  Outputs values;
  if (!is_scan_) {
    values = {b.constant(Tensor::of_ints({}, std::array{turn_})), *condition_};
  }
  values.insert(values.end(), states_.begin(), states_.end());
  for (const auto& [axis, is_reversed, whole] : inputs_) {
    values.push_back(pick(b, whole[0], axis, is_reversed ? turns_ - 1 - turn_ : turn_));
  }
  return values;
}

void Iteration::take_body_outputs(std::span<const ValueId> outputs) {
  if (condition_) condition_ = outputs[0];
  auto next = outputs.begin() + (is_scan_ ? 0 : 1);
  for (ValueId& state : states_) state = *next++;
  for (Sequence& output : outputs_) output.values.push_back(*next++);
  ++turn_;
}

ValueId Iteration::stack(Builder& b, const Sequence& output, const Declaration& declared) const {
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
    require(b.type(value) == slice, "output '{}' is {} in one turn and {} in another",
            declared.name, to_string(slice), to_string(b.type(value)));
    parts.push_back(with_new_axis(b, value, axis));
  }
  if (output.is_reversed) std::ranges::reverse(parts);
  return b.concat(parts, axis);
}

Outputs Iteration::finish(Builder& b) const {
  Outputs values = states_;
  const auto declared = std::span(body_->outputs).last(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) values.push_back(stack(b, outputs_[i], declared[i]));
  return values;
}

void Iteration::for_each_value(const std::function<void(ValueId&)>& visit) {
  if (condition_) visit(*condition_);
  std::ranges::for_each(states_, visit);
  for (Sequence& input : inputs_) std::ranges::for_each(input.values, visit);
  for (Sequence& output : outputs_) std::ranges::for_each(output.values, visit);
}

}  // namespace edgewise::onnx
