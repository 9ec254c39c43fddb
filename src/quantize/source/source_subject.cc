// A model with open sizes, branches, loops or rare operators is quantized in its own ONNX nodes.
// The stages decide on its Structure, and their edits are made at the nodes that this stands for.
#include "quantize/source/qdq.h"
#include "quantize/source/staged_runner.h"
#include "quantize/source/structure.h"

namespace edgewise::quant {
namespace {

/// What is done to a tensor, in this order.
struct Insertion {
  std::vector<size_t> probes;
  std::optional<size_t> point;
  int64_t channel_axis = -1;
};

/// What is done to one node of the model.
struct NodeEdit {
  Insertion at_input;
  Insertion at_output;
  const Constant* weights = nullptr;
  const Constant* bias = nullptr;
  const Int8Table* table = nullptr;
};

/// Makes one version of the model.
class Version {
 public:
  /// Unless `has_integers`, weights stay the floats that an import would make of them.
  Version(const SiteModel& source, const Structure& structure, const Edits& edits,
          std::span<const Probe> probes, bool has_integers)
      : source_(source), structure_(structure), edits_(edits), has_integers_(has_integers) {
    const Placement& placement = edits.placement;
    for (size_t i = 0; i < placement.points.size(); ++i) {
      const QdqPoint& point = placement.points[i];
      if (point.is_stored) at_point(i).point = i;
      for (const size_t layer : point.layers) {
        if (!point.is_stored) at_input(layer).point = i;
      }
    }
    for (size_t i = 0; i < probes.size(); ++i) at(probes[i]).probes.push_back(i);
    for (const auto& [node, parameters] : edits.parameters) {
      const std::string& name = structure.main_node(*node).name;
      const std::string& adds_bias = source.sites.at(name).bias_node;
      by_node_[name].weights = &parameters.weights;
      by_node_[adds_bias.empty() ? name : adds_bias].bias = &parameters.bias;
    }
    for (const auto& [node, table] : edits.tables)
      by_node_[structure.main_node(*node).name].table = &table;
    model = Editor::edit(source.model, std::bind_front(&Version::visit, this));
    qdq_.finish(model);
  }

  onnx::Model model;
  Taps taps;

 private:
  Insertion& at_input(size_t layer) {
    const std::string& name = structure_.main_node(edits_.placement.layers[layer].node).name;
    Insertion& insertion = by_node_[name].at_input;
    insertion.channel_axis = source_.sites.at(name).channel_axis;
    return insertion;
  }

  Insertion& at_result(const Node& node) {
    const onnx::Node& last = structure_.last_node(node);
    Insertion& insertion = by_node_[last.name].at_output;
    const auto axis = structure_.axes.find(last.outputs[0]);
    if (axis != structure_.axes.end()) insertion.channel_axis = axis->second;
    return insertion;
  }

  Insertion& at_point(size_t index) {
    const QdqPoint& point = edits_.placement.points[index];
    return point.is_stored ? at_result(*structure_.graph.producer(point.value))
                           : at_input(point.layers[0]);
  }

  Insertion& at(const Probe& probe) {
    if (probe.kind == Probe::Kind::kPoint) return at_point(probe.index);
    return probe.kind == Probe::Kind::kLayerInput
               ? at_input(probe.index)
               : at_result(edits_.placement.layers[probe.index].node);
  }

  void visit(Editor& editor, onnx::Node node) {
    const auto found = by_node_.find(node.name);
    if (found == by_node_.end()) return editor.put(std::move(node));
    const auto& [at_input, at_output, weights, bias, table] = found->second;
    node.inputs[0] = insert(editor, node.inputs[0], at_input);
    if (weights != nullptr) {
      const Site& site = source_.sites.at(node.name);
      const Constant arranged{site.arranged(weights->values),
                              has_integers_ ? weights->grid : std::nullopt};
      node.inputs[1] = qdq_.constant(editor, arranged, site.filter_axis, "weight");
    }
    if (bias != nullptr) {
      // A runtime adds the bias of a MatMul in float.
      const bool is_integer = has_integers_ && node.op != "Add";
      node.inputs.back() =
          qdq_.constant(editor, is_integer ? *bias : Constant{bias->values}, 0, "bias");
    }
    table != nullptr ? QdqWriter::look_up(editor, std::move(node), *table)
                     : editor.put(std::move(node));
    editor.extend([&, &there = at_output](const std::string& y) { insert(editor, y, there); });
  }

  std::string insert(Editor& editor, std::string x, const Insertion& insertion) {
    const std::string original = x;
    for (const size_t probe : insertion.probes) {
      x = editor.add("Mul", {x, editor.constant(Tensor::filled({DType::kFloat32, {}}, 1), "one")});
      taps[editor.last().name] = {probe, insertion.channel_axis};
    }
    if (!insertion.point) return x;
    // Layers that read one tensor share what is made of it, unless a tap must stay in use.
    std::string& result = inserted_[{editor.graph(), original, *insertion.point}];
    if (!result.empty() && insertion.probes.empty()) return result;
    const auto& [factors, rounding] = edits_.points[*insertion.point];
    if (!factors.empty())
      x = editor.add("Mul",
                     {x, editor.constant(along_axis(factors, insertion.channel_axis), "factors")});
    return result = rounding ? qdq_.round(editor, x, *rounding) : x;
  }

  const SiteModel& source_;
  const Structure& structure_;
  const Edits& edits_;
  bool has_integers_;
  QdqWriter qdq_{source_.model.opset};
  std::map<std::string, NodeEdit> by_node_;
  std::map<std::tuple<const onnx::Model*, std::string, size_t>, std::string> inserted_;
};

class SourceSubject final : public Subject {
 public:
  SourceSubject(SiteModel source, Machine machine, const Dataset& data)
      : source_(std::move(source)), machine_(machine), data_(data) {}

  const Graph& graph() const override { return structure_.graph; }
  const Limits& limits() const override { return structure_.limits; }

  std::vector<Port> outputs() const override {
    std::vector<Port> ports;
    ports.reserve(judged_.size());
    for (const onnx::Declaration& output : judged_)
      ports.push_back(*std::ranges::find(graph().outputs, output.name, &Port::name));
    return ports;
  }

  std::unique_ptr<Subject> edited(const Edits& edits) const override {
    return std::make_unique<SourceSubject>(SiteModel{to_onnx(edits), source_.sites}, machine_,
                                           data_);
  }

  std::unique_ptr<Runner> runner(const Edits& edits, Fidelity fidelity,
                                 std::span<const Probe> probes) const override {
    Version version(source_, structure_, edits, probes, fidelity == Fidelity::kFile);
    return std::make_unique<StagedRunner>(
        as_judged(std::move(version.model)), std::move(version.taps),
        fidelity == Fidelity::kValues || !probes.empty(), machine_);
  }

  onnx::Model to_onnx(const Edits& edits) const override {
    return Version(source_, structure_, edits, {}, true).model;
  }

 private:
  onnx::Model as_judged(onnx::Model model) const {
    model.outputs = judged_;
    return model;
  }

  const SiteModel source_;
  Machine machine_;
  const Dataset& data_;
  ModelIndex index_{source_.model};
  std::vector<onnx::Declaration> judged_ = judged_outputs(source_);
  Structure structure_{source_, index_, as_judged(source_.model), machine_, data_};
};

}  // namespace

std::unique_ptr<Subject> source_subject(const onnx::Model& model, Machine machine,
                                        const Dataset& data) {
  return std::make_unique<SourceSubject>(with_sites(model), machine, data);
}

}  // namespace edgewise::quant
