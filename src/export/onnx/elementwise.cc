// Elementwise primitives, which work in whatever order their operands are held.
#include <cmath>
#include <numbers>

#include "export/onnx/exporter.h"
#include "ops/activation.h"
#include "ops/op.h"

namespace edgewise::onnx {
namespace {

/// Spells an activation of `x`. If it is a node of its own, its last step bears the node's name.
class ActivationWriter {
 public:
  ActivationWriter(Exporter& e, Name x, DType dtype, bool is_main)
      : m_(e.model()),
        x_(std::move(x)),
        dtype_(dtype),
        is_main_(is_main),
        has_gelu_(e.dialect().is_npu) {}

  Name write(const Activation& f) {
    const Attributes slope = {{"alpha", f.alpha}};
    if (f.op == "Clip") return clip(f.alpha, f.beta);
    if (f.op.starts_with("Gelu") && has_gelu_) {
      m_.need_opset(20);
      return last("Gelu", {x_}, {{"approximate", f.op == "Gelu" ? "none" : "tanh"}});
    }
    if (f.op == "Gelu") return gelu(m_.add("Erf", {with("Div", x_, std::numbers::sqrt2)}));
    if (f.op == "GeluTanh") return gelu(tanh_gate());
    if (f.op == "Silu") return gated(m_.add("Sigmoid", {scaled(f.alpha)}));
    if (f.op == "HardSigmoid") return last(f.op, {x_}, f.attributes());
    if (f.op == "HardSwish" && (static_cast<float>(f.alpha) != 1.0F / 6 || f.beta != 0.5)) {
      return gated(m_.add("HardSigmoid", {x_}, f.attributes()));
    }
    if (f.op == "Elu" && f.beta != 1) {
      return last("Selu", {x_}, {{"alpha", f.alpha}, {"gamma", f.beta}});
    }
    return last(f.op, {x_}, f.op == "Elu" || f.op == "LeakyRelu" ? slope : Attributes{});
  }

 private:
  Name last(std::string_view op, const std::vector<Name>& inputs,
            const Attributes& attributes = {}) {
    return is_main_ ? m_.add_main(op, inputs, attributes) : m_.add(op, inputs, attributes);
  }
  Name number(double value) { return m_.scalar(dtype_, value, "number"); }
  Name with(std::string_view op, const Name& x, double value) {
    return m_.add(op, {x, number(value)});
  }
  Name scaled(double factor) { return factor == 1 ? x_ : with("Mul", x_, factor); }
  Name gated(const Name& gate) { return last("Mul", {x_, gate}); }

  Name clip(double low, double high) {
    if (low == 0 && high == HUGE_VAL) return last("Relu", {x_});
    return last("Clip", {x_, number(low), number(high)});
  }

  Name gelu(const Name& gate) {
    return last("Mul", {m_.add("Mul", {x_, with("Add", gate, 1)}), number(0.5)});
  }

  Name tanh_gate() {
    const Name cube = m_.add("Mul", {m_.add("Mul", {x_, x_}), x_});
    const Name sum = m_.add("Add", {x_, with("Mul", cube, 0.044715)});
    return m_.add("Tanh", {with("Mul", sum, std::sqrt(2 / std::numbers::pi))});
  }

  ModelBuilder& m_;
  Name x_;
  DType dtype_;
  bool is_main_;
  bool has_gelu_;
};

/// The operand that is computed last, among those that are held whole. The others follow it.
std::optional<ValueId> find_leader(const Exporter& e, const edgewise::Node& node) {
  std::optional<ValueId> leader;
  const auto time = [&](ValueId x) { return e.graph().values[x].producer; };
  for (const ValueId input : node.inputs) {
    const Frame* frame = e.frame(input);
    if (frame == nullptr || !frame->is_whole()) continue;
    if (!leader || time(input) > time(*leader)) leader = input;
  }
  return leader;
}

Name write_operator(Exporter& e, const edgewise::Node& node, const std::vector<Name>& inputs) {
  ModelBuilder& m = e.model();
  const DType dtype = e.graph().type(node.outputs[0]).dtype;
  if (is_activation(node.op)) {
    return ActivationWriter(e, inputs[0], dtype, true)
        .write(Activation::of(node.op, node.attributes));
  }
  if (node.op == "Quantize") {
    const auto [scale, zero_point] = e.parameters(Affine::of(node.attributes), dtype);
    return m.add("QuantizeLinear", {inputs[0], scale, zero_point});
  }
  if (node.op == "Cast") return m.add_main("Cast", inputs, {{"to", static_cast<int64_t>(dtype)}});
  if (node.op == "Rem") return m.add_main("Mod", inputs, {{"fmod", int64_t{1}}});
  if (dtype == DType::kBool && node.op == "Min") return m.add_main("And", inputs);
  if (dtype == DType::kBool && node.op == "Max") return m.add_main("Or", inputs);
  if (node.op == "Equal" && e.graph().type(node.inputs[0]).dtype == DType::kBool) {
    // Qualcomm's compiler has no Equal for bools.
    const Tensor* other = e.graph().constant(node.inputs[1]);
    const bool negates = other != nullptr && other->uniform_value() == 0.0;
    return m.add_main("Not", {negates ? inputs[0] : m.add("Xor", inputs)});
  }
  if (node.op.starts_with("Shift")) {
    return m.add_main("BitShift", inputs,
                      {{"direction", node.op == "ShiftLeft" ? "LEFT" : "RIGHT"}});
  }
  if (node.op == "BitCast") {
    m.need_opset(26);
    return m.add_main(node.op, inputs, {{"to", static_cast<int64_t>(dtype)}});
  }
  return add_fused_activation(e, node, m.add_main(node.op, inputs));
}

}  // namespace

Name add_fused_activation(Exporter& e, const edgewise::Node& node, const Name& x) {
  const Activation f = Activation::fused_in(node.attributes);
  const DType dtype = e.graph().type(node.outputs[0]).dtype;
  return f ? ActivationWriter(e, x, dtype, false).write(f) : x;
}

bool export_elementwise(Exporter& e, const edgewise::Node& node) {
  if (find_op(node.op).axes != AxisRule::kElementwise) return false;
  const std::optional<ValueId> leader = find_leader(e, node);
  Frame frame = leader ? *e.frame(*leader) : Frame::of(e.graph().shape(node.outputs[0]));
  if (const Form* form = e.form(node)) frame = form->output;
  std::vector<Name> inputs;
  for (const ValueId input : node.inputs) {
    // Some operand must have the whole shape, and PRelu's first must.
    const bool whole = inputs.empty() && (!leader || node.op == "PRelu");
    inputs.push_back(whole ? e.read(input, frame) : e.read_to_broadcast(input, frame));
  }
  e.define(node.outputs[0], write_operator(e, node, inputs), frame);
  return true;
}

}  // namespace edgewise::onnx
