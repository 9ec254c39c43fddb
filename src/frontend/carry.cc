#include "frontend/carry.h"

#include <bit>

#include "graph/size_folding.h"

namespace edgewise::onnx {
namespace {

/// Of the elements that a list of sizes holds exactly.
Bounds bounds_of(DType dtype) {
  constexpr int64_t kExactFloats = 1 << 23;
  if (dtype == DType::kBool) return {0, 1};
  if (dtype == DType::kInt64) return {-Bounds::kFarthest, Bounds::kFarthest};
  if (dtype == DType::kInt32) return {INT32_MIN, INT32_MAX};
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) return {-kExactFloats, kExactFloats};
  return {0, -1};
}

/// A large constant goes by its address, which the baggage keeps from being used again.
std::string identity_of(const Tensor& constant) {
  constexpr int64_t kMostBytes = 4096;
  if (constant.type().bytes() > kMostBytes) {
    return fmt::format("{}{}", static_cast<const void*>(constant.storage()),
                       to_string(constant.layout()));
  }
  const Tensor dense = constant.dense();
  return {dense.data<char>(), static_cast<size_t>(dense.type().bytes())};
}

class Unpacker {
 public:
  Unpacker(std::span<const int64_t> arguments, bool is_exact, Graph& graph, StageLinks& links)
      : arguments_(arguments), is_exact_(is_exact), graph_(graph), links_(links) {}

  /// The next argument, as a symbol if it may be one.
  Size take(Bounds bounds, bool may_be_zero) {
    require(links_.parameters.size() < arguments_.size(), "a stage lacks an argument");
    const int64_t value = arguments_[links_.parameters.size()];
    // What is compiled at a size of zero would be a poor plan for any other.
    if (is_exact_ || !bounds.contains(value) || (value == 0 && !may_be_zero)) {
      return *links_.parameters.emplace_back(value);
    }
    links_.parameters.emplace_back();
    if (graph_.symbols == nullptr) graph_.symbols = std::make_shared<Symbols>();
    return graph_.symbols->add_symbol(value, bounds);
  }

  /// The remaining arguments; see append_decision().
  std::variant<Sizes, Tensor> take_decision(const TensorType& type) {
    const std::span rest = arguments_.subspan(links_.parameters.size());
    Tensor decision(type);
    require(std::ssize(rest) == 2 * decision.count(), "a stage lacks its decision");
    const Bounds bounds = bounds_of(type.dtype);
    bool is_list = decision.count() <= kMaxSizeList;
    for (size_t i = 0; i < rest.size(); i += 2) {
      const auto index = static_cast<int64_t>(i / 2);
      rest[i + 1] == 0 ? decision.ref().set_int(index, rest[i])
                       : decision.ref().set(index, std::bit_cast<double>(rest[i + 1]));
      is_list =
          is_list && rest[i + 1] == 0 && (bounds.contains(rest[i]) || type.dtype == DType::kInt64);
    }
    Sizes sizes;
    for (size_t i = 0; i < rest.size(); i += 2) {
      sizes.push_back(take(is_list ? bounds : Bounds{0, -1}, type.dtype == DType::kBool));
      links_.parameters.emplace_back(rest[i + 1]);
    }
    if (is_list) return sizes;
    return decision;
  }

 private:
  std::span<const int64_t> arguments_;
  bool is_exact_;
  Graph& graph_;
  StageLinks& links_;
};

}  // namespace

void Baggage::unpack(std::span<const int64_t> arguments, bool is_exact, Graph& graph,
                     StageLinks& links) const {
  Unpacker unpacker(arguments, is_exact, graph, links);
  Sizes sizes;
  for (const Parameter& each : parameters) {
    sizes.push_back(unpacker.take(each.bounds, each.varies || each.bounds.most == 1));
  }
  const auto sizes_of = [&](const std::vector<Extent>& extents) {
    Sizes list;
    for (const auto [number, is_argument] : extents)
      list.push_back(is_argument ? sizes[number] : Size(number));
    return list;
  };
  // All symbols have to be there before anything is computed with them.
  const auto decider = std::ranges::find_if(items, &Item::decides);
  std::variant<Sizes, Tensor> decision;
  if (decider != items.end()) {
    decision = unpacker.take_decision({decider->dtype, Shape(typical(sizes_of(decider->shape)))});
    fix(sizes_of(decider->shape));
  }

  Builder b(graph);
  for (const Item& item : items) {
    const Shape shape = with_sizes(Shape(sizes_of(item.shape)), &Size::simplified);
    const TensorType type{item.dtype, shape};
    if (item.decides) {
      const Sizes* list = std::get_if<Sizes>(&decision);
      list != nullptr ? b.sizes(type, *list) : b.constant(std::get<Tensor>(decision));
    } else if (item.list) {
      b.sizes(type, sizes_of(*item.list));
    } else if (item.constant) {
      b.constant(item.constant->view(shape, Layout::broadcast(item.constant->shape(), shape)));
    } else {
      graph.add_input(fmt::format("tensor {}", graph.inputs.size()), type);
    }
  }
}

Arguments Baggage::with_decision(Arguments arguments,
                                 const std::function<int64_t(int64_t)>& change) const {
  const auto decider = std::ranges::find_if(items, &Item::decides);
  if (decider == items.end() || decider->dtype == DType::kBool) return arguments;
  for (size_t i = parameters.size(); i + 1 < arguments.size(); i += 2) {
    if (arguments[i + 1] == 0) arguments[i] = change(arguments[i]);
  }
  return arguments;
}

Arguments Baggage::typical_arguments(int64_t value) const {
  Arguments arguments;
  for (const Parameter& parameter : parameters) arguments.push_back(parameter.typical);
  const auto decider = std::ranges::find_if(items, &Item::decides);
  if (decider == items.end()) return arguments;
  TensorType type{decider->dtype};
  for (const auto [number, is_argument] : decider->shape) {
    type.shape.push_back(is_argument ? arguments[number] : number);
  }
  append_decision(arguments, Tensor::filled(type, static_cast<double>(value)).dense().ref());
  return arguments;
}

Baggage::Extent Packer::extent(Size size, Bounds bounds, bool varies) {
  size = size.simplified();
  if (size.formula() == nullptr && !varies) {
    baggage.key += fmt::format("{},", size);
    return {size.typical()};
  }
  int64_t index = std::ssize(exit.arguments);
  if (!varies) index = arguments_.try_emplace(size.formula(), index).first->second;
  if (index == std::ssize(exit.arguments)) {
    exit.arguments.push_back(size);
    baggage.parameters.push_back({bounds, size.typical(), varies});
  }
  baggage.key += fmt::format("#{},", index);
  return {index, true};
}

Baggage::Item Packer::item_of(const TensorType& type, uint32_t growing) {
  note(name_of(type.dtype));
  Baggage::Item item{type.dtype};
  for (size_t axis = 0; axis < type.rank(); ++axis) {
    item.shape.push_back(extent(type.shape[axis], {}, (growing >> axis & 1) != 0));
  }
  return item;
}

std::optional<Tensor> Packer::without_open_axes(const Tensor& constant) const {
  Shape shape = with_sizes(constant.shape(), &Size::simplified);
  const Layout layout = with_sizes(constant.layout(), &Size::simplified);
  if (!is_open(shape)) return constant.restrided(shape, layout);
  const std::optional<Shape> strides = layout.strides(shape);
  if (!strides) return std::nullopt;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_open()) continue;
    if ((*strides)[axis] != 0) return std::nullopt;
    shape[axis] = 1;
  }
  return constant.restrided(shape, Layout::strided(shape, *strides, layout.offset()));
}

size_t Packer::number_of(ValueId value) {
  const auto input = std::ranges::find(graph_.inputs, value, &Port::value);
  if (input != graph_.inputs.end()) return input - graph_.inputs.begin();
  const auto [entry, is_new] =
      numbers_.try_emplace(value, graph_.inputs.size() + graph_.outputs.size());
  if (is_new) graph_.outputs.push_back({fmt::format("tensor {}", entry->second), value});
  return entry->second;
}

ValueId Packer::add(Baggage::Item item) {
  baggage.items.push_back(std::move(item));
  return static_cast<ValueId>(baggage.items.size() - 1);
}

void Packer::pack(ValueId& value) {
  if (const auto known = items_.find(value); known != items_.end()) {
    value = known->second;
    return note(fmt::format("={}", value));
  }
  Baggage::Item item = item_of(graph_.type(value));
  if (const Tensor* constant = graph_.constant(value)) item.constant = without_open_axes(*constant);
  if (item.constant) {
    note(identity_of(*item.constant));
  } else if (graph_.producer(value, Op::kSizeList) != nullptr) {
    note("list");
    item.list.emplace();
    const Sizes sizes = sizes_in(graph_, value).value();
    for (const Size size : sizes) item.list->push_back(extent(size, bounds_of(item.dtype)));
  } else if (value == decider_) {
    note("decides");
    item.decides = true;
    exit.decider = number_of(value);
  } else {
    exit.carried.push_back({number_of(value)});
  }
  const ValueId index = add(std::move(item));
  const auto held = held_.find(value);
  value = items_[value] = index;
  if (held == held_.end()) return;
  Container& container = containers[index] = held->second;
  note(container ? fmt::format("{} tensors", container->size()) : "none");
  for (size_t i = 0; container && i < container->size(); ++i) pack((*container)[i]);
}

void Packer::pack_varying(ValueId& value, uint32_t growing) {
  if (held_.contains(value)) return pack(value);
  exit.carried.push_back({number_of(value)});
  value = add(item_of(graph_.type(value), growing));
}

void Packer::pack_counter(ValueId& counter) {
  const Sizes sizes = sizes_in(graph_, counter).value();
  Baggage::Item item = item_of(graph_.type(counter));
  item.list = {extent(sizes[0], {}, true), extent(sizes[1], bounds_of(item.dtype))};
  counter = add(std::move(item));
}

void Packer::pack_appended(ValueId& whole, ValueId last) {
  TensorType type = graph_.type(whole);
  type.shape[0] += 1;
  exit.carried.push_back({number_of(whole), number_of(last)});
  whole = add(item_of(type, 1));
}

}  // namespace edgewise::onnx
