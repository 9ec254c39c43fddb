// 16-bit floats have no kernels, so they are computed in float32.
#include <unordered_map>

#include "legalize/kernels.h"

namespace edgewise {
namespace {

/// A broadcast stays one.
Tensor widened(const Tensor& narrow) {
  const Tensor source = narrow.layout().repeats() ? narrow : narrow.dense();
  const int64_t first = source.layout().first_position();
  const Tensor wide({DType::kFloat32, {source.layout().end_position() - first}});
  float* values = wide.data<float>();
  for (int64_t i = 0, n = wide.count(); i < n; ++i) {
    values[i] = static_cast<float>(load_float(source.dtype(), source.storage(), first + i));
  }
  return wide.view(source.shape(), source.layout().shifted(-first));
}

class Widener {
 public:
  explicit Widener(HalfCasts casts) : casts_(casts) {}

  std::optional<ValueId> operator()(Rewriter& r, const Node& node) {
    const auto is_narrow = [&](ValueId x) { return is_half(r.dtype(x)); };
    const auto is_unrounded = [&](ValueId x) { return unrounded_.contains(x); };
    if (casts_ == HalfCasts::kSkipped && node.op == Op::kCast && is_narrow(node.outputs[0]) &&
        r.dtype(node.inputs[0]) == DType::kFloat32) {
      unrounded_[node.outputs[0]] = node.inputs[0];
    }
    if (std::ranges::none_of(node.inputs, is_narrow) || node.op.has(kTypeBound))
      return std::nullopt;
    const DType dtype = r.dtype(node.outputs[0]);
    if (node.op.has(kMoves) || node.op == Op::kCast) {
      if (std::ranges::none_of(node.inputs, is_unrounded)) return std::nullopt;
      if (node.op == Op::kCast) return r.cast(unrounded_.at(node.inputs[0]), dtype);
    }

    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) {
      if (is_narrow(input)) input = wide(r, input);
    }
    const ValueId y = r.add(node.op, inputs);
    if (!is_half(dtype)) return y;
    const ValueId rounded = r.cast(y, dtype);
    unrounded_[rounded] = y;
    return rounded;
  }

 private:
  ValueId wide(Rewriter& r, ValueId x) {
    if (const auto found = unrounded_.find(x); found != unrounded_.end()) return found->second;
    if (const auto found = converted_.find(x); found != converted_.end()) return found->second;
    const Viewed viewed = r.viewed(x);
    if (viewed.root != x &&
        viewed.view.count().typical() >= r.type(viewed.root).count().typical()) {
      return r.view(wide(r, viewed.root), r.shape(x), viewed.view);
    }
    const Tensor* constant = r.known(x);
    return converted_[x] =
               constant != nullptr ? r.constant(widened(*constant)) : r.cast(x, DType::kFloat32);
  }

  HalfCasts casts_;
  /// For 16-bit values: the float32 result that each is rounded from, or else its float32 copy.
  std::unordered_map<ValueId, ValueId> unrounded_, converted_;
};

}  // namespace

Graph widen_16_bit_floats(Graph imported, HalfCasts casts) {
  return rewrite(std::move(imported), std::array{Rule(Widener(casts))});
}

}  // namespace edgewise
