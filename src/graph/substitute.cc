#include "graph/substitute.h"

namespace edgewise {
namespace {

Graph copied(const Graph& open, std::shared_ptr<Symbols> symbols, std::span<const Size> values) {
  Graph graph{.symbols = std::move(symbols)};
  GraphCopier copier(open, graph, values);
  for (const auto& [name, input] : open.inputs) {
    copier.set(input,
               graph.add_input(name, {open.type(input).dtype, copier.shape(open.shape(input))}));
  }
  for (const Node& node : open.nodes) copier.copy(node);
  for (const auto& [name, output] : open.outputs)
    graph.outputs.push_back({name, copier.value(output)});
  return without_dead_code(graph);
}

}  // namespace

GraphCopier::GraphCopier(const Graph& from, Graph& to, std::span<const Size> symbols)
    : b(to), from_(from), variables_(symbols.begin(), symbols.end()), copies_(from.values.size()) {
  for (const Variable& variable : from.symbols->variables()) {
    if (variable.kind == Variable::Kind::kSymbol) continue;
    const Size left = size(variable.left), right = size(variable.right);
    variables_.push_back(are_numbers(left, right)
                             ? Size(variable.value(left, right))
                             : to.symbols->derived(variable.kind, left, right));
  }
  for (const Guard& guard : from.symbols->guards()) {
    const Size value = size(guard.size);
    require<UnsupportedError>(guard.admits(value.typical()), "{} does not take these sizes",
                              guard.origin.empty() ? "the model" : "node '" + guard.origin + "'");
    if (to.symbols == nullptr) continue;
    to.symbols->set_origin(guard.origin);
    to.symbols->assume(value, guard.kind);
  }
}

Size GraphCopier::size(Size open) const {
  if (open.formula() == nullptr) return open;
  Size sum = 0;
  for (const auto& [factors, coefficient] : open.formula()->polynomial.terms()) {
    Size term = coefficient;
    for (const Polynomial::Variable i : factors) term *= variables_.at(i);
    sum += term;
  }
  return sum;
}

Shape GraphCopier::shape(const Shape& open) const {
  return with_sizes(open, std::bind_front(&GraphCopier::size, this));
}

ValueId GraphCopier::value(ValueId x) {
  require(x >= 0 && x < std::ssize(copies_), "value %{} does not exist", x);
  if (has(x)) return *copies_[x];
  const Tensor* constant = from_.constant(x);
  require(constant != nullptr, "value %{} is read before it is defined", x);
  const Layout layout = with_sizes(constant->layout(), std::bind_front(&GraphCopier::size, this));
  return *(copies_[x] = b.constant(constant->restrided(shape(constant->shape()), layout)));
}

void GraphCopier::copy(const Node& node) {
  std::vector<ValueId> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(value(input));
  const Op op = node.op.with_sizes(std::bind_front(&GraphCopier::size, this));
  require(op.infer(b.graph().types(inputs)).size() == node.outputs.size(),
          "node '{}' has the wrong number of outputs", node.name());
  b.set_sources(node.sources);
  if (const auto* view = op.as<ops::View>()) {
    return set(node.outputs[0], b.view(inputs[0], view->shape, view->layout));
  }
  for (size_t i = 0; const ValueId output : b.add_many(op, inputs)) set(node.outputs[i++], output);
}

Graph at_sizes(const Graph& open, std::span<const int64_t> symbols) {
  return copied(open, nullptr, to_sizes(symbols));
}

Graph with_new_symbols(const Graph& open) {
  const auto symbols = std::make_shared<Symbols>();
  Sizes values;
  for (const int64_t typical : open.symbols->typical_symbols()) {
    values.push_back(symbols->add_symbol(typical, open.symbols->variables()[values.size()].stated));
  }
  return copied(open, symbols, values);
}

}  // namespace edgewise
