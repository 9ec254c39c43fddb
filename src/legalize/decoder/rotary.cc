// Exporters spell a rotary embedding with slices, negations and concatenations in many orders. So
// this follows each feature back to what it is computed from, and compares that with the primitive.
#include "ops/rotary.h"

#include "legalize/decoder/rules.h"

namespace edgewise::decoder {
namespace {

/// One feature of every token and head: where in `root` each is.
struct Feature {
  ValueId root;
  Layout at;

  bool is(const Feature& other, Size distance) const {
    return root == other.root && at == other.at.shifted(distance);
  }
};

/// sign * x * table, where only x depends on the tokens.
struct Term {
  double sign = 1;
  Feature x;
  std::optional<Feature> table;
};
using Terms = std::vector<Term>;

class RotaryFinder {
 public:
  explicit RotaryFinder(const Graph& graph) : depends_(depends_on_tokens(graph)) {}

  Result operator()(Rewriter& r, const Node& node) const {
    if (!node.op.is(Op::kAppendCache, Op::kCachedAttention)) return std::nullopt;
    const Result turned = find(r, node.inputs[0]);
    if (!turned) return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = *turned;
    return r.add(node.op, inputs);
  }

 private:
  /// But for views, what this pass has added comes from tokens.
  bool is_table(const Rewriter& r, ValueId x) const {
    const ValueId root = root_of(r.graph(), x);
    return root < std::ssize(depends_) && !depends_[root];
  }

  /// The same feature in the input of a View or a Concat that it comes from.
  static std::optional<Feature> step_back(const Rewriter& r, const Feature& feature) {
    const Node* node = r.graph().producer(feature.root);
    if (node == nullptr || !node->op.is(Op::kView, Op::kConcat)) return std::nullopt;
    if (node->op == Op::kView) {
      const std::optional<Layout> at = view_of(node->op).through(feature.at);
      return at ? std::optional(Feature{node->inputs[0], *at}) : std::nullopt;
    }
    const auto run_of = [&](ValueId x) {
      return element_count(r.shape(x).from(node->op.get<ops::Concat>().axis));
    };
    const Size whole = run_of(feature.root), offset = feature.at.offset();
    if (whole.is_open() || offset.is_open()) return std::nullopt;
    int64_t place = offset % whole;
    const auto* part = node->inputs.data();
    for (; place >= run_of(*part); ++part) place -= run_of(*part);
    Modes modes = feature.at.modes();
    for (Mode& mode : modes) {
      const std::optional<Size> runs = exact_quotient(mode.stride, whole);
      if (!runs) return std::nullopt;
      mode.stride = *runs * run_of(*part);
    }
    return Feature{*part, Layout(modes, offset / whole * run_of(*part) + place)};
  }

  static Feature origin(const Rewriter& r, Feature feature) {
    while (const std::optional<Feature> before = step_back(r, feature)) feature = *before;
    return feature;
  }

  void collect(const Rewriter& r, Term term, Terms& terms, int depth = 0) const {
    constexpr int kDeepest = 4;
    term.x = origin(r, term.x);
    const Node* node = r.graph().producer(term.x.root);
    if (node == nullptr || node->op.activation() || depth == kDeepest) return terms.push_back(term);
    const auto follow = [&](size_t i, double sign, const std::optional<Feature>& table) {
      collect(r, {term.sign * sign, {node->inputs[i], term.x.at}, table}, terms, depth + 1);
    };
    if (node->op.is(Op::kAdd, Op::kSub) && !term.table && terms.empty()) {
      follow(0, 1, std::nullopt);
      return follow(1, node->op == Op::kSub ? -1 : 1, std::nullopt);
    }
    for (size_t i = 0; i < 2 && node->op == Op::kMul; ++i) {
      const ValueId other = node->inputs[1 - i];
      if (r.scalar(other) == -1) return follow(i, -1, term.table);
      if (!term.table && is_table(r, other)) return follow(i, 1, origin(r, {other, term.x.at}));
    }
    terms.push_back(term);
  }

  /// The table [tokens, turned] that `features` are the columns of, if one view can say it.
  static Result table_of(Rewriter& r, const std::vector<Feature>& features, const Shape& shape) {
    const int64_t turned = std::ssize(features), half = turned / 2;
    const std::optional<Layout::Rows> tokens = features[0].at.rows(shape[1]);
    if (!tokens || tokens->within.end_position() != tokens->within.first_position() + 1)
      return std::nullopt;
    for (const Layout& order : {Layout::identity(turned), Layout({Mode{2, 0}, Mode{half, 1}}),
                                Layout({Mode{half, 1}, Mode{2, 0}})}) {
      const int64_t second = order.at(1) == 1 ? 1 : 2 % turned;
      const Size step = features[second].at.offset() - features[0].at.offset();
      int64_t i = 0;
      while (i < turned && features[i].is(features[0], order.at(i) * step)) ++i;
      if (i < turned) continue;
      Modes modes = tokens->starts.modes();
      for (const Mode& mode : order.modes()) modes.push_back({mode.extent, mode.stride * step});
      return r.view(features[0].root, {shape[0], turned}, Layout(modes, features[0].at.offset()));
    }
    return std::nullopt;
  }

  Result find(Rewriter& r, ValueId y) const {
    const Shape shape = r.shape(y);
    const int64_t depth = shape[2];
    std::vector<Terms> sums(depth);
    for (int64_t i = 0; i < depth; ++i) {
      collect(r, {1, {y, Layout({Mode{shape[0] * shape[1], depth}}, i)}}, sums[i]);
      if (sums[0].size() != 2) return std::nullopt;
    }
    const int64_t turned = std::ranges::count(sums, 2, &Terms::size);
    const Feature first = sums[0][sums[0][0].sign > 0 ? 0 : 1].x;
    const ops::Rotary op{turned > 2 && sums[0][sums[0][0].sign > 0 ? 1 : 0].x.is(first, 1)};
    std::vector<Feature> cosines, sines;
    for (int64_t i = 0; i < depth; ++i) {
      Terms& terms = sums[i];
      if (!terms[0].x.is(first, i)) std::swap(terms[0], terms.back());
      if (!terms[0].x.is(first, i) || terms[0].sign != 1 || turned % 2 != 0 ||
          terms.size() != (i < turned ? 2 : 1) || terms[0].table.has_value() != (i < turned)) {
        return std::nullopt;
      }
      if (i >= turned) continue;
      const int64_t partner = op.partner(i, turned);
      if (!terms[1].x.is(first, partner) || terms[1].sign != (partner > i ? -1 : 1) ||
          !terms[1].table) {
        return std::nullopt;
      }
      cosines.push_back(*terms[0].table);
      sines.push_back(*terms[1].table);
    }
    const Result cos = table_of(r, cosines, shape), sin = table_of(r, sines, shape);
    if (!cos || !sin) return std::nullopt;
    Modes modes = first.at.modes();
    modes.push_back({depth, 1});
    // Through a Copy, all layers share one arrangement of each table.
    const auto dense = [&](ValueId table) {
      return r.viewed(table).view.is_identity() ? table : r.add(Op::kCopy, {table});
    };
    return r.add(op, {r.view(first.root, shape, Layout(modes, first.at.offset())), dense(*cos),
                      dense(*sin)});
  }

  std::vector<bool> depends_;
};

}  // namespace

Rule recognise_rotary(const Graph& graph) { return RotaryFinder(graph); }

}  // namespace edgewise::decoder
