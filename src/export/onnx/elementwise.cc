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
    const Attributes slope = {{"alpha", f.alpha}}, line = {{"alpha", f.alpha}, {"beta", f.beta}};
    if (f.kind == Op::kClip) return clip(f.alpha, f.beta);
    if ((f.kind == Op::kGelu || f.kind == Op::kGeluTanh) && has_gelu_) {
      m_.need_opset(20);
      return last("Gelu", {x_}, {{"approximate", f.kind == Op::kGelu ? "none" : "tanh"}});
    }
    if (f.kind == Op::kGelu) return gelu(m_.add("Erf", {with("Div", x_, std::numbers::sqrt2)}));
    if (f.kind == Op::kGeluTanh) return gelu(tanh_gate());
    if (f.kind == Op::kSilu) return gated(m_.add("Sigmoid", {scaled(f.alpha)}));
    if (f.kind == Op::kHardSigmoid) return last(name_of(f.kind), {x_}, line);
    if (f.kind == Op::kHardSwish && (static_cast<float>(f.alpha) != 1.0F / 6 || f.beta != 0.5)) {
      return gated(m_.add("HardSigmoid", {x_}, line));
    }
    if (f.kind == Op::kElu && f.beta != 1) {
      return last("Selu", {x_}, {{"alpha", f.alpha}, {"gamma", f.beta}});
    }
    return last(name_of(f.kind), {x_},
                f.kind == Op::kElu || f.kind == Op::kLeakyRelu ? slope : Attributes{});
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
  if (const auto* f = node.op.as<Activation>()) {
    return ActivationWriter(e, inputs[0], dtype, true).write(*f);
  }
  if (node.op == Op::kQuantize) {
    const auto [scale, zero_point] = e.parameters(node.op.get<ops::Quantize>().affine, dtype);
    return m.add("QuantizeLinear", {inputs[0], scale, zero_point});
  }
  if (node.op == Op::kCast)
    return m.add_main("Cast", inputs, {{"to", static_cast<int64_t>(dtype)}});
  if (node.op == Op::kRem) return m.add_main("Mod", inputs, {{"fmod", int64_t{1}}});
  if (dtype == DType::kBool && node.op == Op::kMin) return m.add_main("And", inputs);
  if (dtype == DType::kBool && node.op == Op::kMax) return m.add_main("Or", inputs);
  if (node.op == Op::kEqual && e.graph().type(node.inputs[0]).dtype == DType::kBool) {
    // Qualcomm's compiler has no Equal for bools.
    const Tensor* other = e.graph().constant(node.inputs[1]);
    const bool negates = other != nullptr && other->uniform_value() == 0.0;
    return m.add_main("Not", {negates ? inputs[0] : m.add("Xor", inputs)});
  }
  if (node.op.is(Op::kShiftLeft, Op::kShiftRight)) {
    return m.add_main("BitShift", inputs,
                      {{"direction", node.op == Op::kShiftLeft ? "LEFT" : "RIGHT"}});
  }
  if (node.op == Op::kBitCast) {
    m.need_opset(26);
    return m.add_main(node.op.name(), inputs, {{"to", static_cast<int64_t>(dtype)}});
  }
  return add_fused_activation(e, node, m.add_main(node.op.name(), inputs));
}

}  // namespace

Name add_fused_activation(Exporter& e, const edgewise::Node& node, const Name& x) {
  const Activation f = node.op.activation();
  const DType dtype = e.graph().type(node.outputs[0]).dtype;
  return f ? ActivationWriter(e, x, dtype, false).write(f) : x;
}

bool export_elementwise(Exporter& e, const edgewise::Node& node) {
  if (!node.op.has(kElementwise)) return false;
  const std::optional<ValueId> leader = find_leader(e, node);
  Frame frame = leader ? *e.frame(*leader) : Frame::of(e.graph().shape(node.outputs[0]));
  if (const Form* form = e.form(node)) frame = form->output;
  std::vector<Name> inputs;
  for (const ValueId input : node.inputs) {
    // Some operand must have the whole shape, and PRelu's first must.
    const bool whole = inputs.empty() && (!leader || node.op == Op::kPRelu);
    inputs.push_back(whole ? e.read(input, frame) : e.read_to_broadcast(input, frame));
  }
  e.define(node.outputs[0], write_operator(e, node, inputs), frame);
  return true;
}

}  // namespace edgewise::onnx
