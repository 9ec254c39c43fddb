// Functions of one byte are tables.
#include "legalize/rules.h"

#include <cstring>
#include <numeric>

namespace edgewise::rules {
namespace {

constexpr int kSignBit = 0x80;

ByteTable identity_table() {
  ByteTable table{};
  std::iota(table.begin(), table.end(), 0);
  return table;
}

/// Joins a Lookup that makes `x`, and vanishes if the two undo each other.
ValueId lookup(Rewriter& r, ValueId x, const ByteTable& table, DType to) {
  const Viewed source = r.viewed(x);
  if (const Node* earlier = r.graph().producer(source.root, Op::kLookup)) {
    ByteTable both = earlier->op.get<ops::Lookup>().table;
    for (uint8_t& byte : both) byte = table[byte];
    return lookup(r, r.view(earlier->inputs[0], r.shape(x), source.view), both, to);
  }
  if (r.dtype(x) == to && table == identity_table()) return x;
  return r.add(ops::Lookup{table, to}, {x});
}

/// Turns int8 into the uint8 that is 128 more, and back.
ValueId flip_sign(Rewriter& r, ValueId x) {
  ByteTable table = identity_table();
  for (uint8_t& byte : table) byte ^= kSignBit;
  return lookup(r, x, table, r.dtype(x) == DType::kInt8 ? DType::kUint8 : DType::kInt8);
}

/// Evaluates elementwise nodes on all 256 values of the byte that they start from.
class Tabulator {
 public:
  explicit Tabulator(const Rewriter& r) : r_(r) {}

  const std::optional<Viewed>& origin() const { return origin_; }

  /// For `x` seen through `view`.
  std::optional<Tensor> tabulate(ValueId x, const Layout& view) {
    const TensorType type{r_.dtype(x), {std::tuple_size_v<ByteTable>}};
    if (const Tensor* constant = r_.known(x)) {
      if (!r_.scalar(x)) return std::nullopt;
      return constant->view(type.shape, Layout({Mode{type.count(), 0}}));
    }
    if (--budget_ < 0) return std::nullopt;
    const Node* node = r_.graph().producer(x);
    if (node != nullptr && node->op == Op::kView) {
      const std::optional<Layout> merged = view_of(node->op).through(view);
      return merged ? tabulate(node->inputs[0], *merged) : std::nullopt;
    }
    const bool is_byte = type.dtype == DType::kUint8 || type.dtype == DType::kInt8;
    if (is_byte && (node == nullptr || node->op != Op::kLookup)) return start_from({x, view}, type);
    // An integer division could fail on a byte that never occurs.
    if (node == nullptr || !node->op.has(kElementwise) || (!is_byte && !is_float(type.dtype))) {
      return std::nullopt;
    }
    std::vector<Tensor> inputs;
    for (const ValueId input : node->inputs) {
      const std::optional<Tensor> values = tabulate(input, view);
      if (!values) return std::nullopt;
      inputs.push_back(*values);
    }
    return node->op.evaluate(inputs)[0];
  }

 private:
  std::optional<Tensor> start_from(const Viewed& bytes, const TensorType& type) {
    if (origin_ && (origin_->root != bytes.root || origin_->view != bytes.view))
      return std::nullopt;
    origin_ = bytes;
    Tensor all(type);
    std::ranges::copy(identity_table(), all.data<uint8_t>());
    return all;
  }

  const Rewriter& r_;
  std::optional<Viewed> origin_;
  int budget_ = 48;  ///< Of nodes to visit.
};

}  // namespace

Result as_lookup(Rewriter& r, ValueId x, const ops::Quantize& quantize) {
  Tabulator tabulator(r);
  const std::optional<Tensor> values = tabulator.tabulate(x, Layout::identity(r.type(x).count()));
  if (!values || !tabulator.origin()) return std::nullopt;
  const Tensor bytes = Op(quantize).evaluate(std::span(&*values, 1))[0];
  ByteTable table{};
  std::memcpy(table.data(), bytes.storage(), table.size());
  const auto& [root, view] = *tabulator.origin();
  // A broadcast is cheaper after the table than before it.
  if (view.count().typical() > r.type(root).count().typical())
    return r.view(lookup(r, root, table, bytes.dtype()), r.shape(x), view);
  return lookup(r, r.view(root, r.shape(x), view), table, bytes.dtype());
}

Result int8_to_uint8(Rewriter& r, const Node& node) {
  if (node.inputs.size() != 1) return std::nullopt;
  const ValueId x = node.inputs[0];
  const auto shifted = [](const Affine& affine) {
    return Affine{affine.scale, affine.zero_point + kSignBit};
  };
  if (const auto* op = node.op.as<ops::Quantize>(); op != nullptr && op->to == DType::kInt8) {
    return flip_sign(r, r.add(ops::Quantize{shifted(op->affine)}, {x}));
  }
  if (r.dtype(x) != DType::kInt8) return std::nullopt;
  if (const auto* op = node.op.as<ops::Dequantize>()) {
    return r.add(ops::Dequantize{shifted(op->affine)}, {flip_sign(r, x)});
  }
  if (node.op == Op::kMaxPool) return flip_sign(r, r.add(node.op, {flip_sign(r, x)}));
  if (node.op != Op::kLookup || r.graph().producer(r.viewed(x).root, Op::kLookup) == nullptr)
    return std::nullopt;
  return lookup(r, x, node.op.get<ops::Lookup>().table, r.dtype(node.outputs[0]));
}

}  // namespace edgewise::rules
