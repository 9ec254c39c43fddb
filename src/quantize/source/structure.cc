#include "quantize/source/structure.h"

#include "frontend/schedule.h"
#include "passes/pipeline.h"
#include "passes/rules.h"
#include "quantize/source/staged_runner.h"

namespace edgewise::quant {
namespace {

bool reads_only_sizes(const onnx::Node& node) { return node.op == "Shape" || node.op == "Size"; }

/// Whether `test` holds for the node, or for one in its subgraphs.
bool holds_for_any(const onnx::Node& node, const std::function<bool(const onnx::Node&)>& test) {
  return test(node) || std::ranges::any_of(node.graphs, [&](const auto& entry) {
           return std::ranges::any_of(entry.second->nodes, [&](const onnx::Node& inner) {
             return holds_for_any(inner, test);
           });
         });
}

bool picks(const onnx::Node& node) {
  return node.op == "TopK" || node.op == "NonMaxSuppression" || node.op == "NonZero" ||
         node.op == "Unique" || node.op == "Compress";
}

void append_graph(Graph& whole, const Graph& part) {
  const auto offset = static_cast<ValueId>(whole.values.size());
  for (const Value& value : part.values) whole.add_value({value.type, kNoNode, value.constant});
  for (Node node : part.nodes) {
    for (ValueId& input : node.inputs) input += offset;
    for (ValueId& output : node.outputs) output += offset;
    whole.adopt(std::move(node));
  }
  for (const auto& [name, value] : part.inputs) whole.inputs.push_back({name, value + offset});
  for (const auto& [name, value] : part.outputs) whole.outputs.push_back({name, value + offset});
}

/// The one of median size, among those with the fewest empty inputs. An empty tensor is folded away
/// with the layers that read it, and those would then miss the factors that their neighbours get.
int64_t typical_sample(const Dataset& data) {
  std::map<int, std::vector<std::pair<int64_t, int64_t>>> by_empty_inputs;
  for (const int64_t sample : data.ordinary) {
    int empty = 0;
    int64_t elements = 0;
    for (const Ints& shape : data.samples.shapes(sample)) {
      const int64_t count = element_count(Shape(shape));
      empty += count == 0 ? 1 : 0;
      elements += count;
    }
    by_empty_inputs[empty].emplace_back(elements, sample);
  }
  auto& sizes = by_empty_inputs.begin()->second;
  std::ranges::sort(sizes);
  return sizes[sizes.size() / 2].second;
}

/// A model of one stage need not run. Others show their stages only to the samples that reach them.
Graph join_stages(onnx::Model model, Machine machine, const Dataset& data) {
  const int64_t typical = typical_sample(data);
  Shapes shapes;
  for (size_t i = 0; const Ints& shape : data.samples.shapes(typical))
    shapes[model.inputs[i++].name] = shape;
  onnx::Stage first = in_context<InputError>(
      data.samples.label(typical), [&] { return onnx::import_first_stage(model, shapes, {}); });
  if (first.remainder == nullptr) return std::move(first.graph);

  StagedRunner runner(model, {}, true, machine);
  for (const int64_t sample : data.calibration)
    in_context<InputError>(data.samples.label(sample),
                           [&] { runner.run(data.samples.read(sample)); });
  Graph whole;
  for (const Graph& stage : runner.stage_graphs()) append_graph(whole, stage);
  return whole;
}

/// As canonicalize(), but a layer keeps just the weights and the bias that its site has, and no
/// two layers become one.
Graph canonicalize_sites(Graph graph, const std::map<std::string, Site>& sites) {
  using namespace rules;
  const Rule fold_bias = [&](Rewriter& r, const Node& node) -> Result {
    for (const ValueId input : node.inputs) {
      const Node* layer = r.graph().producer(input);
      if (layer == nullptr || layer->op.as<ops::Convolution>() == nullptr) continue;
      const auto site = sites.find(layer->sources.back());
      const std::string& name = node.sources.back();
      if (site == sites.end() || (name != site->first && name != site->second.bias_node))
        return std::nullopt;
    }
    return fold_affine(r, node);
  };
  const Rule share_views = [share = share_repeats()](Rewriter& r, const Node& node) {
    return node.op == Op::kView ? share(r, node) : std::nullopt;
  };
  for (const Pass& pass : canonical_passes()) {
    if (pass.name == "fuse") break;
    graph = pass.run(std::move(graph));
  }
  graph = Pass::of("fuse", {fold_bias, fuse_residual, fuse_activation}).run(std::move(graph));
  return rewrite(std::move(graph), std::array{share_views});
}

}  // namespace

std::vector<onnx::Declaration> judged_outputs(const SiteModel& source) {
  const onnx::Schedules schedules(source.model);
  const auto is_site = [&](const onnx::Node& node) { return source.sites.contains(node.name); };
  // The tensors that rounding changes, before any pick and after one.
  std::set<std::string_view> rounded, picked;
  std::vector<onnx::Declaration> judged;
  const auto judge = [&](const onnx::Declaration& tensor) {
    if (std::ranges::count(judged, tensor.name, &onnx::Declaration::name) == 0)
      judged.push_back(tensor);
  };
  for (const onnx::Node& node : source.model.nodes) {
    std::vector<std::string_view> reads(node.inputs.begin(), node.inputs.end());
    for (const auto& [name, body] : node.graphs)
      std::ranges::copy(schedules.of(*body).captures, std::back_inserter(reads));
    const bool follows_pick =
        std::ranges::any_of(reads, [&](auto x) { return picked.contains(x); });
    std::erase_if(reads, [&](auto x) { return !rounded.contains(x) || reads_only_sizes(node); });
    const bool is_picked = follows_pick || (!reads.empty() && holds_for_any(node, picks));
    if (is_picked) {
      for (const std::string_view name : reads) judge({std::string(name)});
    }
    if (is_picked || !reads.empty() || holds_for_any(node, is_site)) {
      (is_picked ? picked : rounded).insert(node.outputs.begin(), node.outputs.end());
      picked.erase(""), rounded.erase("");
    }
  }
  for (const onnx::Declaration& output : source.model.outputs) {
    if (!picked.contains(output.name)) judge(output);
  }
  return judged;
}

Structure::Structure(const SiteModel& source, const ModelIndex& index, onnx::Model judged,
                     Machine machine, const Dataset& data)
    : graph(canonicalize_sites(join_stages(std::move(judged), machine, data), source.sites)),
      limits{.has_fixed_norms = true},
      axes(channel_axes(index, source.sites)),
      source_(source),
      index_(index) {
  find_limits();
}

const onnx::Node* Structure::find_main_node(const Node& node) const {
  for (const std::string& name : node.sources) {
    const onnx::Node* own = index_.entry(name).node;
    if (node.op == Op::kGather ? own->op == "Gather" : source_.sites.contains(name)) return own;
  }
  return nullptr;
}

const onnx::Node& Structure::main_node(const Node& node) const { return *find_main_node(node); }

const onnx::Node& Structure::last_node(const Node& node) const {
  const auto position = [&](const std::string& name) { return index_.position(name); };
  return *index_.entry(std::ranges::max(node.sources, {}, position)).node;
}

std::string Structure::refusal_of(const Node& node) const {
  const onnx::Node* main = find_main_node(node);
  if (main == nullptr) {
    const std::string& op = index_.entry(node.sources.at(0)).node->op;
    return fmt::format("its {} is not written as a Conv, Gemm or MatMul with weights on the right",
                       op);
  }
  if (node.op == Op::kGather) {
    const std::optional<Tensor> table = index_.constant(main->inputs[0]);
    return table && table->shape() == graph.shape(node.inputs[0]) ? "" : "its table is computed";
  }
  const Site& site = source_.sites.at(main->name);
  const Tensor* bias = graph.constant(node.inputs[weighted::kBias]);
  const std::string& stated =
      site.bias_node.empty() ? main->inputs[2] : index_.entry(site.bias_node).node->inputs[1];
  return bias != nullptr && bias->floats() == index_.constant(stated)->floats()
             ? ""
             : "its bias must be added last";
}

/// The tensors that something may read which the graph does not show as a reader, such as a branch
/// that no sample took. What a node only moves is read by that node's readers.
std::set<std::string> Structure::find_escaping() const {
  std::set<std::string> computing, escaping;
  for (const Node& node : graph.nodes) {
    if (node.op != Op::kView) computing.insert(node.sources.begin(), node.sources.end());
  }
  const auto escapes = [&](const std::string& tensor) { return escaping.contains(tensor); };
  const std::span<const ModelIndex::Entry> nodes = index_.nodes();
  for (size_t i = nodes.size(); i-- > 0;) {
    const ModelIndex::Entry& writer = nodes[i];
    const auto is_unseen = [&](const ModelIndex::Entry& reader) {
      const onnx::Node& node = *reader.node;
      if (reads_only_sizes(node)) return false;
      return reader.graph != writer.graph || !node.graphs.empty() ||
             (!computing.contains(node.name) && std::ranges::any_of(node.outputs, escapes));
    };
    for (const std::string& output : writer.node->outputs) {
      if (index_.is_output(output) || std::ranges::any_of(index_.readers(output), is_unseen))
        escaping.insert(output);
    }
  }
  return escaping;
}

void Structure::find_limits() {
  const std::set<std::string> escaping = find_escaping();
  const auto escapes = [&](const std::string& name) {
    return escaping.contains(index_.entry(name).node->outputs[0]);
  };
  // A loop or a branch brings the same node of the model more than once. The first stands for all.
  std::map<std::pair<const onnx::Node*, OpKind>, ValueId> firsts;
  for (const Node& node : graph.nodes) {
    const ValueId y = node.outputs[0];
    if (node.op == Op::kView || node.sources.empty()) {
      limits.unstorable.insert(y);
      continue;
    }
    const onnx::Node& last = last_node(node);
    const bool has_weights = node.op == Op::kGather || node.op.as<ops::Convolution>() != nullptr;
    const onnx::Node* main = has_weights ? find_main_node(node) : nullptr;
    const auto [first, is_new] =
        firsts.try_emplace({main != nullptr ? main : &last, node.op.kind()}, y);
    limits.repeats[y] = 0;
    ++limits.repeats[first->second];
    if (!is_new || std::ranges::any_of(node.sources, escapes)) limits.unstorable.insert(y);
    if (!axes.contains(last.outputs[0])) limits.unscalable.insert(y);
    if (has_weights) {
      std::string refusal = is_new ? refusal_of(node) : "it is a repeat";
      if (!refusal.empty()) limits.refusals[y] = std::move(refusal);
    }
    // Of the primitives that one node of the model becomes, only the last has that node's output.
    for (const ValueId input : node.inputs) {
      const Node* before = graph.producer(root_of(graph, input));
      if (before == nullptr || before->sources.empty()) continue;
      if (std::ranges::count(node.sources, last_node(*before).name) > 0)
        limits.unstorable.insert(before->outputs[0]);
    }
  }
}

}  // namespace edgewise::quant
