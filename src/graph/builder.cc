#include "graph/builder.h"

#include "base/interrupt.h"
#include "graph/size_folding.h"
#include "ops/elementwise.h"
#include "ops/sizes.h"

namespace edgewise {
namespace {

/// Whether folding would make a huge tensor out of few stored values. That is left to the run.
bool is_too_large_to_fold(std::span<const Tensor> inputs, std::span<const TensorType> results) {
  int64_t stored = 0, largest = 0;
  for (const Tensor& input : inputs) {
    stored += stored_elements(input);
    largest = std::max(largest, input.count().typical());
  }
  for (const TensorType& type : results) largest = std::max(largest, type.count().typical());
  return expands_too_far(stored, largest);
}

std::atomic<ConstantFolder> large_folder = nullptr;

bool is_worth_planning(const Op& op, Types inputs, Types results) {
  // Below this, the reference is done in about the time that planning takes.
  constexpr int64_t kLeastOperations = 1 << 20;
  const DType dtype = results[0].dtype;
  return !inputs.empty() && is_float(dtype) && dtype != DType::kFloat64 && op != Op::kConcat &&
         std::max<int64_t>({inputs[0].count(), results[0].count(), op.macs(inputs)}) >=
             kLeastOperations;
}

/// Whether `tensor` has open sizes at most where it is broadcast.
bool has_fixed_elements(const Tensor& tensor, const Layout& view) {
  const std::optional<Layout> layout = tensor.layout().through(view);
  if (!layout) return !view.is_open() && !tensor.layout().is_open();
  return !layout->offset().is_open() && std::ranges::all_of(layout->modes(), [](const Mode& mode) {
    return mode.stride == 0 || !(mode.extent.is_open() || mode.stride.is_open());
  });
}

/// What an elementwise operator gives for inputs that are each one number throughout.
std::optional<Tensor> fold_uniform(const Op& op, std::vector<Tensor> inputs, const Shape& shape) {
  if (!op.has(kElementwise)) return std::nullopt;
  for (Tensor& input : inputs) {
    if (!input.uniform_value()) return std::nullopt;
    input = input.view({}, Layout());
  }
  return op.evaluate(inputs)[0].view(shape, Layout::broadcast({}, shape));
}

}  // namespace

void fold_large_constants_with(ConstantFolder folder) { large_folder = folder; }

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Size& size = result[a.size() - b.size() + i];
    // An open size is taken to match, unless it is 1 where the other is not.
    if (b[i] == 1 || (size != 1 && agree(size, b[i])) || (size != 1 && agree(b[i], 1))) continue;
    if (!agree(size, 1)) fail("shapes {} and {} do not broadcast", to_string(a), to_string(b));
    size = b[i];
  }
  return result;
}

std::vector<ValueId> Builder::add_many(const Op& op, std::vector<ValueId> inputs) {
  stop_if_interrupted();
  const TensorTypes input_types = graph_.types(inputs), types = op.infer(input_types);
  const auto is_empty = [](const TensorType& type) { return type.count() == 0; };
  std::vector<Tensor> known;
  for (const ValueId input : inputs) {
    if (const Tensor* tensor = graph_.constant(input)) known.push_back(*tensor);
  }

  if (const auto* list = op.as<ops::SizeList>()) return {sizes(list->type, list->values)};
  if (std::optional<Sizes> values = fold_sizes(graph_, op, inputs, types[0])) {
    return {sizes(types[0], *std::move(values))};
  }
  const auto is_open = [](const TensorType& type) { return edgewise::is_open(type.shape); };
  const bool is_fixed =
      std::ranges::none_of(input_types, is_open) && std::ranges::none_of(types, is_open);
  // An attention mask of ones is looked up by position.
  if (const Tensor* table = op == Op::kGather ? graph_.constant(inputs[0]) : nullptr;
      table != nullptr && edgewise::is_open(table->shape()) && table->uniform_value()) {
    return {constant(
        table->view({}, Layout()).view(types[0].shape, Layout::broadcast({}, types[0].shape)))};
  }
  if (!is_fixed && known.size() == inputs.size()) {
    if (auto uniform = fold_uniform(op, known, types[0].shape)) return {constant(*uniform)};
  }

  std::vector<ValueId> outputs(types.size());
  if (std::ranges::all_of(types, is_empty)) {
    // The loop below makes them all.
  } else if (is_fixed && known.size() == inputs.size() && !op.has(kNeverFolded) &&
             !is_too_large_to_fold(known, types)) {
    const ConstantFolder fast =
        is_worth_planning(op, input_types, types) ? large_folder.load() : nullptr;
    std::ranges::transform(fast != nullptr ? fast(op, known) : op.evaluate(known), outputs.begin(),
                           [&](const Tensor& result) { return constant(result); });
  } else {
    outputs = graph_.add_node({op, std::move(inputs), {}, sources_}, types).outputs;
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (is_empty(types[i])) outputs[i] = constant(Tensor(types[i]));
  }
  return outputs;
}

ValueId Builder::filled(const TensorType& type, double value) {
  return constant(Tensor::filled(type, value));
}

ValueId Builder::sizes(const TensorType& type, Sizes values) {
  const bool is_fixed = !is_open(values);
  const Op list = ops::SizeList{type, std::move(values)};
  if (is_fixed) return constant(list.evaluate(std::span<const Tensor>())[0]);
  return graph_.add_node({list, {}, {}, sources_}, list.infer({})).outputs[0];
}

void Builder::set_sources(std::vector<std::string> sources) {
  sources_ = std::move(sources);
  if (graph_.symbols != nullptr && !sources_.empty()) graph_.symbols->set_origin(sources_[0]);
}

ValueId Builder::view(ValueId x, const Shape& shape, const Layout& view) {
  if (shape == this->shape(x) && view.is_identity()) return x;
  const Tensor* tensor = graph_.constant(x);
  if (tensor != nullptr && has_fixed_elements(*tensor, view))
    return constant(tensor->view(shape, view));
  return add(ops::View{shape, view}, {x});
}

ValueId Builder::reshape(ValueId x, const Shape& shape) {
  const Size count = element_count(shape);
  if (!agree(count, type(x).count())) {
    fail("cannot reshape {} to {}", to_string(this->shape(x)), to_string(shape));
  }
  return view(x, shape, Layout::identity(count));
}

ValueId Builder::transpose(ValueId x, const Dims& order) {
  if (!std::ranges::is_permutation(order, all_axes(type(x).rank()))) {
    fail("{} is not an order for the axes of {}", to_string(order), to_string(shape(x)));
  }
  return view(x, permuted(shape(x), order), Layout::transpose(shape(x), order));
}

ValueId Builder::broadcast(ValueId x, const Shape& shape) {
  element_count(shape);
  if (broadcast_shapes(this->shape(x), shape) != shape) {
    fail("cannot broadcast {} to {}", to_string(this->shape(x)), to_string(shape));
  }
  return view(x, shape, Layout::broadcast(this->shape(x), shape));
}

ValueId Builder::slice(ValueId x, size_t axis, Size start, Size size, int64_t step) {
  Shape result = shape(x);
  // Where an open size is zero, the slice may start anywhere.
  const std::array has_elements = {size - 1};
  const auto holds = [&](Size margin) {
    return is_never_negative(margin, has_elements) || margin >= 0;
  };
  const auto inside = [&](Size index) { return holds(index) && holds(result[axis] - 1 - index); };
  require(size == 0 || (size >= 0 && inside(start) && inside(start + (size - 1) * step)),
          "{} elements from {} do not fit a dimension of size {}", size, start, result[axis]);
  result[axis] = size;
  return view(x, result, Layout::slice(shape(x), axis, start, size, step));
}

ValueId Builder::concat(const std::vector<ValueId>& parts, size_t axis) {
  std::vector<ValueId> kept = parts;
  std::erase_if(kept, [&](ValueId part) { return type(part).count() == 0; });
  if (kept.empty()) return add(ops::Concat{axis}, parts);
  return kept.size() == 1 ? kept[0] : add(ops::Concat{axis}, kept);
}

ValueId Builder::cast(ValueId x, DType dtype) {
  return this->dtype(x) == dtype ? x : add(ops::Cast{.to = dtype}, {x});
}

ValueId Builder::activate(ValueId x, const Activation& activation) {
  return activation ? add(activation, {x}) : x;
}

ValueId Builder::elementwise(const Op& op, std::vector<ValueId> operands) {
  Shape common;
  for (const ValueId operand : operands) common = broadcast_shapes(common, shape(operand));
  for (ValueId& operand : operands) operand = broadcast(operand, common);
  return add(op, std::move(operands));
}

ValueId Builder::with_scalar(const Op& op, ValueId x, double scalar) {
  return add(op, {x, filled(type(x), scalar)});
}

}  // namespace edgewise
