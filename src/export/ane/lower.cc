#include "export/ane/form.h"
#include "passes/half_hazards.h"

namespace edgewise::ane {
namespace {

/// Core ML's inputs and outputs are floats or int32.
DType port_type(DType dtype) {
  if (!is_float(dtype)) return DType::kInt32;
  return dtype == DType::kFloat16 ? dtype : DType::kFloat32;
}

Var read_constant(Mil& mil, const Tensor& constant, const Need& need) {
  const Frame read = need.view_of(constant.layout());
  return mil.constant(constant.view(read.shape, read.layout));
}

/// Names that are identifiers already have the first pick, and inputs have it before outputs.
void rename_features(Program& program) {
  coreml::Identifiers identifiers;
  std::vector<coreml::Feature*> others;
  for (auto* features : {&program.inputs, &program.outputs}) {
    for (coreml::Feature& feature : *features) {
      if (!identifiers.take_as_is(feature.name)) others.push_back(&feature);
    }
  }
  for (coreml::Feature* feature : others) feature->name = identifiers.take(feature->name);
}

/// A price is found by writing the operations into a scratch program.
class Lowering : FormChooser<Form> {
 public:
  Lowering(const Graph& graph, const ExportOptions& options)
      : FormChooser(graph), options_(options), hazards_(find_half_hazards(graph)) {}

  Program write() && {
    choose();
    for (const Node& node : graph_.nodes) {
      const Source* source = has_mask(node) ? source_of(node.inputs.back()) : nullptr;
      if (source != nullptr) saturated_[source->root] = 0;
    }
    Program& program = mil_.program();
    for (const Port& port : graph_.inputs) {
      mil_.set_source(port.name);
      const Var x = program.add_variable({port_type(dtype(port.value)), plain(port.value).shape});
      program.inputs.push_back({port.name, x});
      hold(port.value, x);
    }
    for (const Unit& unit : units_) {
      if (unit.node != nullptr) write_node(*unit.node, unit.form());
    }
    for (const Port& port : graph_.outputs) {
      mil_.set_source(port.name);
      // What is still in float32 is not rounded on its way out.
      const Source* source = source_of(port.value);
      mil_.set_wide(source == nullptr || mil_.dtype(held_.at(source->root)) == DType::kFloat32);
      const Var y = read(port.value, {plain(port.value)}, held_, false);
      program.outputs.push_back({port.name, mil_.output(y, port_type(dtype(port.value)))});
    }
    program.drop_dead_code();
    rename_features(program);
    return std::move(program);
  }

 private:
  static bool has_mask(const Node& node) {
    return node.op == Op::kAttention && node.inputs.size() > attention::kMask;
  }
  DType dtype(ValueId x) const { return graph_.type(x).dtype; }

  void hold(ValueId value, Var x) {
    held_[value] = x;
    if (saturated_.contains(value)) saturated_[value] = mil_.saturate(x);
  }

  Var read(ValueId x, const Need& need, const std::map<ValueId, Var>& roots, bool takes_int8) {
    if (const Tensor* constant = graph_.constant(x)) return read_constant(mil_, *constant, need);
    Var y = roots.at(source_of(x)->root);
    if (!takes_int8 || size_of(mil_.dtype(y)) != 1) y = mil_.cast(y, held_type(dtype(x)));
    for (const Relayout& step : relayouts(x, need)) y = mil_.view(y, step.to, step.from.layout);
    return y;
  }

  void write_node(const Node& node, const Form& form) {
    const ValueId y = node.outputs[0];
    // The forms of attention need only a saturated mask.
    const auto harmless = node.op == Op::kAttention ? HalfHazard::kLargeMask : HalfHazard::kNone;
    mil_.set_wide(hazards_[graph_.values[y].producer] > harmless);
    mil_.set_source(std::string(node.name()));
    std::vector<Var> inputs(form.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_mask = has_mask(node) && i == attention::kMask;
      inputs[i] = read(node.inputs[i], form.inputs[i], is_mask ? saturated_ : held_,
                       node.op == Op::kDequantize);
      if (is_mask && mil_.known(inputs[i])) inputs[i] = mil_.saturate(inputs[i]);
    }
    hold(y, form.write(mil_, inputs));
  }

  Frame plain(ValueId x) const override { return plain_frame(graph_.shape(x)); }

  void propose(const Node& node, Forms& forms) const override {
    Site site{graph_, node, options_};
    for (const ValueId x : values_of(node)) {
      if (source_of(x) == nullptr) continue;
      for (const Shape& shape : units_[source_of(x)->unit].shapes) add_once(site.shapes, shape);
      if (graph_.shape(x) != site.output()) continue;
      for (const Frame& frame : frames_of(x)) {
        if (frame.is_whole()) add_once(site.frames, frame, kMostFrames);
      }
    }
    for (const auto family :
         {elementwise_forms, row_forms, window_forms, movement_forms, attention_forms}) {
      forms = family(site);
      if (!forms.empty()) return;
    }
    fail<SystemError>("internal error: {} has no form in Core ML", node.op.name());
  }

  double cost(const Node& node, const Form& form) const override {
    Mil mil;
    std::vector<Var> inputs(form.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId x = node.inputs[i];
      if (const Tensor* constant = graph_.constant(x)) {
        inputs[i] = read_constant(mil, *constant, form.inputs[i]);
      } else {
        const Shape shape = relayouts(plain(source_of(x)->root), x, form.inputs[i]).back().to;
        inputs[i] = mil.program().add_variable({held_type(dtype(x)), shape});
      }
    }
    in_context(fmt::format("node '{}'", node.name()), [&] { form.write(mil, inputs); });
    return price(mil.program(), options_.prefer);
  }

  double cost(const Relayout& step) const override {
    Mil mil;
    const Var x = mil.program().add_variable({DType::kFloat16, step.from.shape});
    mil.view(x, step.to, step.from.layout);
    return price(mil.program(), options_.prefer);
  }

  const ExportOptions& options_;
  std::vector<HalfHazard> hazards_;
  Mil mil_;
  /// The variable of each stored value, and for those behind a mask, the same within float16.
  std::map<ValueId, Var> held_, saturated_;
};

}  // namespace

Frame plain_frame(const Shape& shape) {
  Shape held = shape.empty() ? Shape{1} : shape;
  while (held.size() > coreml::kMaxProgramRank) {
    size_t least = 0;
    for (size_t axis = 1; axis + 1 < held.size(); ++axis) {
      if (held[axis] * held[axis + 1] < held[least] * held[least + 1]) least = axis;
    }
    held[least] *= held[least + 1];
    held.erase(least + 1);
  }
  return Frame::of(held);
}

Program lower(const Graph& legal, const ExportOptions& options) {
  return Lowering(legal, options).write();
}

}  // namespace edgewise::ane
