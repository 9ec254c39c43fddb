#include "ops/custom.h"

#include <mutex>
#include <set>

#include "base/strided_copy.h"

namespace edgewise {
namespace custom {
namespace {

static_assert(EW_MAX_RANK == kMaxRank);
constexpr size_t kMaxOperands = EW_MAX_OPERANDS;

/// Operators are never removed or changed, so references to them need no lock.
struct Registry {
  std::mutex mutex;
  std::map<std::string, CustomOp, std::less<>> ops;
};

/// Never destroyed, since sessions may outlive static objects.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

const CustomOp* find_registered(std::string_view name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().ops.find(name);
  return found == registry().ops.end() ? nullptr : &found->second;
}

void check(const CustomOp& op) {
  const size_t dot = op.name.rfind('.');
  require<InputError>(dot != std::string::npos && dot > 0 && dot + 1 < op.name.size() &&
                          op.name.substr(0, dot) != "ai.onnx",
                      "the name '{}' must be a domain of your own, a dot and an operator, as in "
                      "'com.example.Swish'",
                      op.name);
  require<InputError>(op.infer != nullptr, "custom operator '{}' has no shape rule", op.name);
  require<InputError>(op.run != nullptr, "custom operator '{}' has no CPU kernel", op.name);
  constexpr ew_layout kKnown = EW_ROW_MAJOR | EW_CHANNELS_LAST | EW_STRIDED;
  require<InputError>(
      op.layouts != 0 && (op.layouts & ~kKnown) == 0,
      "the layouts of custom operator '{}' must be EW_ROW_MAJOR, EW_CHANNELS_LAST or EW_STRIDED",
      op.name);
}

/// Calls the user's code.
template <typename Body>
auto guarded(const CustomOp& op, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    fail("custom operator '{}': {}", op.name, error.what());
  } catch (...) {
    fail("custom operator '{}' threw something that is no std::exception", op.name);
  }
}

ew_attribute expose(const char* name, const Attributes::Value& value) {
  if (const auto* x = std::get_if<int64_t>(&value)) return {name, 1, x};
  if (const auto* x = std::get_if<Ints>(&value)) return {name, x->size(), x->data()};
  if (const auto* x = std::get_if<double>(&value)) return {name, 1, nullptr, x};
  if (const auto* x = std::get_if<Floats>(&value)) return {name, x->size(), nullptr, x->data()};
  const auto& text = std::get<std::string>(value);
  return {name, text.size(), nullptr, nullptr, text.c_str()};
}

ew_operand expose(const TensorType& type) {
  ew_operand operand{static_cast<ew_dtype>(type.dtype), static_cast<int32_t>(type.rank())};
  std::ranges::copy(type.shape, operand.shape);
  return operand;
}

}  // namespace

void register_all(std::vector<CustomOp> ops) {
  std::ranges::for_each(ops, check);
  const std::scoped_lock lock(registry().mutex);
  std::set<std::string_view> names;
  for (const CustomOp& op : ops) {
    require<InputError>(!registry().ops.contains(op.name) && names.insert(op.name).second,
                        "a custom operator named '{}' is registered already; rename one of the two",
                        op.name);
  }
  for (CustomOp& op : ops) registry().ops.emplace(std::string(op.name), std::move(op));
}

bool is_registered(std::string_view name) { return find_registered(name) != nullptr; }

Dims dense_strides(const Shape& shape, ew_layout layout) {
  if (layout != EW_CHANNELS_LAST) return row_major_strides(shape);
  const Dims order = channels_last_order(shape.size());
  return permuted(row_major_strides(permuted(shape, order)), inverse_permutation(order));
}

Invocation::Invocation(ops::Custom node, Types inputs, ew_layout layout)
    : node_(std::move(node)), op_(node_.definition()), inputs_(inputs.size()), layout_(layout) {
  require<UnsupportedError>(inputs_ < kMaxOperands, "a custom operator can have at most {} inputs",
                            kMaxOperands - 1);
  for (const auto& [name, value] : node_.attributes.entries()) {
    own_attributes_.push_back(expose(name.c_str(), value));
  }
  for (size_t i = 0; i < inputs_; ++i) operands_[i] = expose(inputs[i]);
}

void Invocation::place(size_t i, const TensorType& type, const Dims& strides, int64_t offset) {
  if (i >= inputs_ + outputs_) outputs_ = i + 1 - inputs_;
  operands_.at(i) = expose(type);
  std::ranges::copy(strides, operands_[i].strides);
  byte_offsets_[i] = offset * static_cast<int64_t>(size_of(type.dtype));
}

ew_node Invocation::node_over(const Operands& operands) const {
  return {.attributes = own_attributes_.data(),
          .attribute_count = own_attributes_.size(),
          .inputs = operands.data(),
          .input_count = inputs_,
          .outputs = operands.data() + inputs_,
          .output_count = outputs_,
          .layout = layout_};
}

TensorTypes Invocation::infer() const {
  return guarded(op_, [&] {
    TensorTypes types;
    for (const CustomType& type : op_.infer(CustomNode(node()))) {
      require(dtype_from_code(static_cast<int64_t>(type.dtype)).has_value(),
              "its shape rule gave output {} no known element type", types.size());
      element_count(type.shape);
      types.push_back({type.dtype, Shape(type.shape)});
    }
    require(!types.empty() && inputs_ + types.size() <= kMaxOperands,
            "its shape rule gave {} outputs, and must give 1 to {}", types.size(),
            kMaxOperands - inputs_);
    return types;
  });
}

int64_t Invocation::parts() const {
  return guarded(op_, [&] {
    const int64_t parts = op_.parts ? op_.parts(CustomNode(node())) : 1;
    require(parts >= 1 && parts <= kMaxElements, "its work cannot have {} parts", parts);
    return parts;
  });
}

void Invocation::run(std::span<std::byte* const> buffers, int64_t first, int64_t end) const {
  Operands operands = operands_;
  for (size_t i = 0; i < buffers.size(); ++i) operands[i].data = buffers[i] + byte_offsets_[i];
  guarded(op_, [&] { op_.run(CustomNode(node_over(operands)), first, end); });
}

}  // namespace custom

const CustomOp& ops::Custom::definition() const {
  const CustomOp* op = custom::find_registered(name);
  require<UnsupportedError>(
      op != nullptr,
      "the custom operator '{}' is not registered; first load its plug-in, with --plugin FILE "
      "(load_plugin in Python and C++, ew_load_plugin in C), or call register_op",
      name);
  return *op;
}

TensorTypes ops::Custom::infer(const Signature& s) const {
  return custom::Invocation(*this, s.inputs).infer();
}

void ops::Custom::evaluate(const Evaluation& e) const {
  const ew_layout accepted = definition().layouts;
  const ew_layout layout = accepted & -accepted;  // The first of them.
  const size_t inputs = e.inputs.size();
  custom::Invocation invocation(*this, TensorTypes(e.inputs.begin(), e.inputs.end()), layout);
  std::vector<Tensor> copies;
  std::vector<Layout> layouts;
  std::vector<std::byte*> buffers;
  for (size_t i = 0; i < inputs + e.outputs.size(); ++i) {
    const TensorRef& x = i < inputs ? e.inputs[i] : e.outputs[i - inputs];
    const Dims strides = custom::dense_strides(x.shape, custom::asked_of(layout, i, inputs, x));
    invocation.place(i, x, strides, 0);
    layouts.push_back(Layout::strided(x.shape, strides));
    buffers.push_back(copies.emplace_back(x).data<std::byte>());
    if (i < inputs)
      copy_strided(buffers[i], layouts[i], x.data, Layout::identity(x.count()), size_of(x.dtype));
  }
  invocation.run(buffers, 0, invocation.parts());
  for (size_t i = inputs; i < buffers.size(); ++i) {
    const TensorRef& y = e.outputs[i - inputs];
    copy_strided(y.data, Layout::identity(y.count()), buffers[i], layouts[i], size_of(y.dtype));
  }
}

}  // namespace edgewise
