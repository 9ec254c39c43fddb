#include "legalize/decompose.h"

#include <numbers>

#include "ops/convolution.h"
#include "ops/elementwise.h"

namespace edgewise {
namespace {

/// The factor by which a gated activation multiplies its input. GELU's is twice that.
ValueId gate_of(Builder& b, ValueId x, const Activation& f) {
  if (f.kind == Op::kHardSwish) return b.activate(x, {Op::kHardSigmoid, f.alpha, f.beta});
  if (f.kind == Op::kSilu) {
    return b.add(Op::kSigmoid, {f.alpha == 1 ? x : b.with_scalar(Op::kMul, x, f.alpha)});
  }
  if (f.kind == Op::kGelu) {
    const ValueId erf = b.add(Op::kErf, {b.with_scalar(Op::kDiv, x, std::numbers::sqrt2)});
    return b.with_scalar(Op::kAdd, erf, 1);
  }
  const ValueId cube = b.add(Op::kMul, {b.add(Op::kMul, {x, x}), x});
  const ValueId sum = b.add(Op::kAdd, {x, b.with_scalar(Op::kMul, cube, 0.044715)});
  const ValueId scaled = b.with_scalar(Op::kMul, sum, std::sqrt(2 / std::numbers::pi));
  return b.with_scalar(Op::kAdd, b.add(Op::kTanh, {scaled}), 1);
}

rules::Result decomposed(Builder& b, ValueId x, const Activation& f) {
  switch (f.kind) {
    case Op::kHardSwish:
    case Op::kSilu:
      return b.add(Op::kMul, {x, gate_of(b, x, f)});
    case Op::kGelu:
    case Op::kGeluTanh:
      return b.with_scalar(Op::kMul, b.add(Op::kMul, {x, gate_of(b, x, f)}), 0.5);
    case Op::kSoftsign:
      return b.add(Op::kDiv, {x, b.with_scalar(Op::kAdd, b.add(Op::kAbs, {x}), 1)});
    case Op::kCosh: {
      const ValueId falling = b.add(Op::kExp, {b.with_scalar(Op::kMul, x, -1)});
      return b.with_scalar(Op::kMul, b.add(Op::kAdd, {b.add(Op::kExp, {x}), falling}), 0.5);
    }
    default:
      return std::nullopt;
  }
}

class AttentionAsNodes : public AttentionWriter {
 public:
  AttentionAsNodes(Rewriter& r, bool has_nans) : r_(r), has_nans_(has_nans) {}

 private:
  /// Applies `change` to what `x` is a view of, such as a mask before it is broadcast.
  ValueId before_view(ValueId x, const std::function<ValueId(ValueId)>& change) {
    auto [root, view] = r_.viewed(x);
    if (const Tensor* known = r_.known(x)) {
      const auto [all, distinct] = all_and_distinct(known->layout());
      root = r_.view(x, distinct, Layout::strided(distinct, row_major_strides(all)));
      view = Layout::broadcast(distinct, all);
    }
    return view.count() < r_.type(root).count() ? change(x)
                                                : r_.view(change(root), r_.shape(x), view);
  }

  ValueId scale(ValueId queries, double factor) override {
    return before_view(queries, [&](ValueId x) { return r_.with_scalar(Op::kMul, x, factor); });
  }
  ValueId take_head(ValueId x, size_t /*operand*/, int64_t head, int64_t heads) override {
    return r_.slice(x, 0, head, r_.shape(x)[0] / heads, heads);
  }
  ValueId join_heads(const std::vector<ValueId>& results) override {
    const Shape& one = r_.shape(results[0]);
    const int64_t heads = std::ssize(results);
    const ValueId joined = r_.reshape(r_.concat(results, 2), {one[0], one[1], heads, one[2]});
    return r_.reshape(r_.transpose(joined, {0, 2, 1, 3}), {one[0] * heads, one[1], one[2]});
  }
  ValueId score(ValueId queries, ValueId keys) override {
    return r_.add(Op::kMatMul, {queries, r_.transpose(keys, {0, 2, 1})});
  }
  ValueId is_at_most(ValueId mask, double bound) override {
    return before_view(mask, [&](ValueId x) { return r_.with_scalar(Op::kLessOrEqual, x, bound); });
  }
  ValueId fill(ValueId mask, double value) override {
    return before_view(mask, [&](ValueId x) {
      return r_.add(Op::kWhere, {is_at_most(x, -HUGE_VAL), r_.filled(r_.type(x), value), x});
    });
  }
  ValueId zero(ValueId x, ValueId condition) override {
    return r_.elementwise(Op::kWhere, {condition, r_.filled(r_.type(x), 0), x});
  }
  ValueId softmax(ValueId scores, std::optional<ValueId> mask) override {
    const Shape& shape = r_.shape(scores);
    if (mask) scores = r_.add(Op::kAdd, {scores, *mask});
    const ValueId rows = r_.reshape(scores, {shape[0] * shape[1], shape[2]});
    return r_.reshape(r_.add(Op::kSoftmax, {rows}), shape);
  }

  /// A row that repeats is read once.
  std::optional<ValueId> highest(ValueId mask) override {
    const Shape& shape = r_.shape(mask);
    const Layout layout = r_.known(mask) ? r_.known(mask)->layout() : r_.viewed(mask).view;
    const std::optional<Layout::Rows> rows = layout.rows(shape[2]);
    const auto [all, distinct] = all_and_distinct(
        rows && rows->starts.repeats() ? rows->starts : Layout::identity(shape[0] * shape[1]));
    Shape whole = all, kept = distinct;
    whole.push_back(shape[2]), kept.push_back(shape[2]);
    const ValueId x =
        r_.add(Op::kReduceMax, {r_.view(mask, {element_count(distinct), shape[2]},
                                        Layout::strided(kept, row_major_strides(whole)))});
    if (r_.known(x) && std::ranges::count(r_.known(x)->floats(), -HUGE_VAL) == 0) return {};
    return r_.reshape(r_.broadcast(r_.reshape(x, distinct), all), {shape[0], shape[1], 1});
  }

  /// As the importer writes IsNaN, so that recognise_attention() finds it again.
  std::optional<ValueId> is_nan(ValueId weights) override {
    if (!has_nans_) return std::nullopt;
    return r_.with_scalar(Op::kEqual, r_.add(Op::kEqual, {weights, weights}), 0);
  }
  ValueId mix(ValueId weights, ValueId values) override {
    return r_.add(Op::kMatMul, {weights, values});
  }

  Rewriter& r_;
  bool has_nans_;
};

}  // namespace

Graph unfuse(const Graph& graph, bool keeps_clips) {
  Graph result = graph.without_nodes();
  for (Node node : graph.nodes) {
    const Activation f = node.op.activation();
    const bool stays = !f || (keeps_clips && f.kind == Op::kClip);
    // Nodes are peeled off the end, and each takes that many of the model's `names` along.
    std::vector<Node> tail;
    const auto peel = [&](const Op& op, int names) {
      Node& last = tail.emplace_back(Node{op, {}, node.outputs, node.sources});
      if (names > 0 && std::ssize(node.sources) > names) {
        last.sources.erase(last.sources.begin(), last.sources.end() - names);
        node.sources.resize(node.sources.size() - names);
      }
      node.op = node.op.with(Activation{});
      last.inputs = node.outputs = {result.add_value({result.type(last.outputs[0])})};
    };
    if (!stays) peel(f, 1);
    if (node.op.as<ops::Convolution>() && node.inputs.size() > weighted::kResidual) {
      // Any activation but a Clip may have left more names, so that the sum's is unknown.
      const int names = !f ? 1 : f.kind != Op::kClip ? 0 : stays ? 2 : 1;
      peel(ops::Binary{Op::kAdd, stays ? f : Activation{}}, names);
      tail.back().inputs.push_back(node.inputs.back());
      node.inputs.pop_back();
    }
    result.adopt(std::move(node));
    for (size_t i = tail.size(); i-- > 0;) result.adopt(std::move(tail[i]));
  }
  return result;
}

Rule decompose_activations(bool (*lacks)(const Activation&)) {
  return [lacks](Rewriter& r, const Node& node) {
    const auto* f = node.op.as<Activation>();
    return f != nullptr && lacks(*f) ? decomposed(r, node.inputs[0], *f) : std::nullopt;
  };
}

bool is_nonstandard_gate(const Activation& f) {
  return f.kind == Op::kSilu ||
         (f.kind == Op::kHardSwish && (static_cast<float>(f.alpha) != 1.0F / 6 || f.beta != 0.5));
}

Shape around_axis(const Shape& shape, size_t axis) {
  return {element_count(shape.before(axis)), shape[axis], element_count(shape.from(axis + 1))};
}

Rule flatten_axes(size_t max_rank) {
  return [max_rank](Rewriter& r, const Node& node) -> rules::Result {
    if (r.type(node.outputs[0]).rank() <= max_rank) return std::nullopt;
    if (const auto* concat = node.op.as<ops::Concat>()) {
      std::vector<ValueId> parts = node.inputs;
      for (ValueId& part : parts) part = r.reshape(part, around_axis(r.shape(part), concat->axis));
      return r.reshape(r.concat(parts, 1), r.shape(node.outputs[0]));
    }
    const auto* pad = node.op.as<ops::Pad>();
    if (pad == nullptr) return std::nullopt;
    ValueId x = node.inputs[0];
    Shape shape = r.shape(x);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t before = pad->pads[axis], after = pad->pads[shape.size() + axis];
      if (before == 0 && after == 0) continue;
      x = r.reshape(x, around_axis(shape, axis));
      shape[axis] += before + after;
      x = r.reshape(r.add(ops::Pad{{0, before, 0, 0, after, 0}}, {x, node.inputs[1]}), shape);
    }
    return x;
  };
}

Rule decompose_attention(const AttentionStyle& style) {
  return [style](Rewriter& r, const Node& node) -> rules::Result {
    const auto* op = node.op.as<ops::Attention>();
    if (op == nullptr) return std::nullopt;
    const int64_t heads = style.splits_heads ? count_heads(r.graph(), node.inputs[0]) : 1;
    return AttentionAsNodes(r, style.has_nans).write(*op, node.inputs, heads);
  };
}

std::pair<Shape, Shape> all_and_distinct(const Layout& layout) {
  Shape all, distinct;
  for (const Mode& mode : layout.modes()) {
    all.push_back(mode.extent);
    distinct.push_back(mode.stride == 0 ? Size(1) : mode.extent);
  }
  return {all, distinct};
}

int64_t count_heads(const Graph& graph, ValueId operand) {
  const Shape& shape = graph.shape(operand);
  const auto batch = look_through_view(graph, operand).view.rows(shape[1] * shape[2]);
  const auto channels = batch ? batch->within.rows(shape[2]) : std::nullopt;
  if (!channels || shape[0] == 1) return 1;
  const Mode& inner = batch->starts.modes().back();
  const int64_t channel_stride = shape[2] > 1 ? channels->within.modes().back().stride : Size(1);
  return inner.stride == shape[2] * channel_stride ? inner.extent : Size(1);
}

ValueId AttentionWriter::write(const ops::Attention& op, std::vector<ValueId> operands,
                               int64_t heads) {
  // Scaling the queries, and not the scores, keeps the sums small.
  ValueId& queries = operands[attention::kQueries];
  if (op.scale != 1) queries = scale(queries, op.scale);
  if (heads == 1) return attend(op, operands);
  std::vector<ValueId> results(heads), own = operands;
  for (int64_t head = 0; head < heads; ++head) {
    for (size_t i = 0; i < own.size(); ++i) own[i] = take_head(operands[i], i, head, heads);
    results[head] = attend(op, own);
  }
  return join_heads(results);
}

ValueId AttentionWriter::attend(const ops::Attention& op, const std::vector<ValueId>& operands) {
  using namespace attention;
  const ValueId values = operands[kValues];
  ValueId scores = score(operands[kQueries], operands[kKeys]);
  if (operands.size() <= kMask) return mix(softmax(scores, std::nullopt), values);

  // A mask that hides a score replaces it, which is the same as being added to zero.
  const ValueId given = operands[kMask], mask = op.fill ? fill(given, *op.fill) : given;
  if (const auto hiding = op.hiding()) scores = zero(scores, is_at_most(given, hiding->cutoff));
  const ValueId weights = softmax(scores, mask);

  // Finite scores give a NaN only for a query that sees no key, so both guards have one case.
  const auto top = op.zero_blind ? highest(given) : op.zero_nan ? highest(mask) : std::nullopt;
  if (!top) return mix(weights, values);
  if (const auto nans = op.zero_nan ? is_nan(weights) : std::nullopt) {
    return mix(zero(weights, *nans), values);
  }
  const ValueId y = mix(weights, values);
  return zero(y, is_at_most(*top, -HUGE_VAL));
}

}  // namespace edgewise
