// Attention and MatMul.
#include "export/ane/form.h"

namespace edgewise::ane {
namespace {

/// Low enough to hide a key, and high enough that adding a score cannot overflow float16.
constexpr double kLowestMask = -1e4;

/// How the operands of attention are arranged.
enum class Arrangement : uint8_t {
  kEinsum,  ///< Queries and values are (N, D, Y, S), and keys (N, S, Y, D). N and Y are batches.
  kMatmul,  ///< All are (B, H, S, D).
  kChannelsFirst,  ///< All are (B, H, D, S), which is (B, C, 1, S).
};

/// The lowest float16 stands for all masks that swallow a score in float32. Only minus infinity is
/// lower.
class AttentionInMil : public AttentionWriter {
 public:
  AttentionInMil(Mil& mil, Arrangement arrangement, bool hides)
      : mil_(mil), arrangement_(arrangement), hides_(hides) {}

 private:
  int64_t key_axis() const { return arrangement_ == Arrangement::kEinsum ? 1 : 3; }
  Var number(double value) { return mil_.scalar(DType::kFloat16, value); }

  /// [n, c, h, w] times [n, w, h, u], the one einsum that MIL has.
  Var einsum(Var x, Var y) {
    TensorType result = mil_.type(x);
    result.shape.back() = mil_.shape(y).back();
    return mil_.add("einsum", {{"values", x}, {"values", y}}, {{"equation", "nchw,nwhu->nchu"}},
                    result);
  }

  Var scale(Var queries, double factor) override {
    return mil_.with_scalar("mul", queries, factor);
  }
  Var take_head(Var x, size_t operand, int64_t head, int64_t heads) override {
    const Shape shape = mil_.shape(x);
    if (operand == attention::kMask) {
      return mil_.reshape(shape[0] == 1 ? x : mil_.slice(x, 0, head, 1), Shape(shape.from(1)));
    }
    const size_t axis = operand == attention::kKeys ? 3 : 1;
    return mil_.slice(x, axis, head * shape[axis] / heads, shape[axis] / heads);
  }
  Var join_heads(const std::vector<Var>& results) override { return mil_.concat(results, 1); }
  Var score(Var queries, Var keys) override {
    const bool first = arrangement_ == Arrangement::kChannelsFirst;
    return key_axis() == 1 ? einsum(keys, queries) : mil_.matmul(queries, keys, first, !first);
  }
  Var mix(Var weights, Var values) override {
    if (arrangement_ == Arrangement::kMatmul) return mil_.matmul(weights, values);
    return key_axis() == 1 ? einsum(values, weights) : mil_.matmul(values, weights, false, true);
  }
  Var is_at_most(Var mask, double bound) override {
    return mil_.compare(bound == -HUGE_VAL ? "less" : "less_equal", mask, number(-kLargestHalf));
  }
  Var zero(Var x, Var condition) override { return mil_.select(condition, number(0), x); }
  Var fill(Var mask, double value) override {
    value = std::max(value, -kLargestHalf);
    if (!mil_.known(mask)) return mil_.select(is_at_most(mask, -HUGE_VAL), number(value), mask);
    return mil_.map_constant(mask, [=](double x) { return x == -HUGE_VAL ? value : x; });
  }

  Var bounded(Var mask) {
    if (!mil_.known(mask)) return mil_.with_scalar("maximum", mask, kLowestMask);
    return mil_.map_constant(mask, [](double x) { return std::max(x, kLowestMask); });
  }

  /// The highest of `mask` along the keys. Empty if that is known to be about zero throughout.
  std::optional<Var> offset_of(Var mask) {
    const std::optional<Tensor> known = mil_.known(mask);
    if (!known) return mil_.reduce("reduce_max", mask, {key_axis()});
    Shape shape = known->shape();
    const int64_t keys = std::exchange(shape[key_axis()], 1);
    const int64_t inner = element_count(shape.from(key_axis()));
    std::vector<float> tops(element_count(shape), -INFINITY);
    for (int64_t i = 0, n = known->count(); i < n; ++i) {
      float& top = tops[i / (keys * inner) * inner + i % inner];
      top = std::max(top, static_cast<float>(known->get(i)));
    }
    if (std::ranges::all_of(tops, [](float top) { return std::abs(top) <= 16; })) return {};
    return mil_.constant(Tensor::of_floats(shape, tops));
  }

  std::optional<Var> highest(Var mask) override {
    const std::optional<Var> top = offset_of(mask);
    if (!top || arrangement_ != Arrangement::kChannelsFirst) return top;
    return mil_.reshape(*top, permuted(mil_.shape(*top), {0, 1, 3, 2}));
  }

  Var softmax(Var scores, std::optional<Var> mask) override {
    // Beside a large mask, float16 keeps little of a score. So each query's highest mask is taken
    // off the others, and where that one would have swallowed the scores they are dropped.
    if (const std::optional<Var> top = mask ? offset_of(*mask) : std::nullopt) {
      const Var lowest = number(-kLargestHalf);
      if (!hides_) {
        const Var shows = mil_.cast(mil_.compare("less", lowest, *top), DType::kFloat16);
        scores = mil_.binary("mul", scores, shows);
      }
      mask = mil_.binary("sub", *mask, mil_.binary("maximum", *top, lowest));
    }
    if (mask) scores = mil_.binary("add", scores, bounded(*mask));
    return mil_.unary("softmax", scores, {{"axis", key_axis()}});
  }

  Mil& mil_;
  Arrangement arrangement_;
  /// Whether the scores that a mask would swallow are zero already.
  bool hides_;
};

/// Gives forms to attention, whose tensors are [batch, heads, rows, columns].
struct Arranger {
  Frame frame(const Shape& x, const Dims& order) const {
    return in_order({batch, heads, x[1], x[2]}, order);
  }

  /// `frame_of` takes the index and the shape of an operand. The result is held as the values are.
  template <typename FrameOf>
  Form form(Arrangement arrangement, int64_t branches, const FrameOf& frame_of) const {
    Form form{{},
              frame_of(attention::kValues, site.output()),
              [&op = site.node.op.get<ops::Attention>(), arrangement, branches](Mil& mil, Vars x) {
                return AttentionInMil(mil, arrangement, op.hiding().has_value())
                    .write(op, {x.begin(), x.end()}, branches);
              }};
    for (size_t i = 0; i < site.node.inputs.size(); ++i) {
      form.inputs.push_back({frame_of(i, site.input(i)), i == attention::kMask});
    }
    return form;
  }

  /// All heads in two matmuls.
  Form in_matmuls(Arrangement arrangement) const {
    return form(arrangement, 1, [&](size_t i, const Shape& x) {
      const bool swaps = arrangement == Arrangement::kChannelsFirst && i != attention::kMask;
      return frame(x, swaps ? Dims{0, 1, 3, 2} : all_axes(4));
    });
  }

  /// All heads in two einsums, with the heads on N and the batch folded onto Y.
  Form in_einsums() const {
    return form(Arrangement::kEinsum, 1, [&](size_t i, const Shape& x) {
      return frame(x, i == attention::kKeys ? Dims{1, 2, 0, 3} : Dims{1, 3, 0, 2});
    });
  }

  /// Apple's recipe: each head by itself, on (B, C, 1, S). Or, `folded`, on (1, C, B, S).
  Form head_by_head(bool folded) const {
    const int64_t n = folded ? 1 : batch, y = folded ? batch : 1;
    return form(Arrangement::kEinsum, heads, [&](size_t i, const Shape& x) -> Frame {
      if (i == attention::kKeys) {
        return {{n, x[1], y, heads * x[2]},
                frame(x, folded ? Dims{2, 0, 1, 3} : Dims{0, 2, 1, 3}).layout};
      }
      const bool has_axis = i == attention::kMask && heads > 1;
      const Dims unfolded = has_axis ? Dims{1, 0, 3, 2} : Dims{0, 1, 3, 2};
      return {has_axis ? Shape{heads, n, x[2], y, x[1]} : Shape{n, heads * x[2], y, x[1]},
              frame(x, folded ? Dims{1, 3, 0, 2} : unfolded).layout};
    });
  }

  const Site& site;
  int64_t batch;
  int64_t heads;
};

Forms forms_of_attention(const Site& site) {
  using Heads = ExportOptions::Heads;
  int64_t heads = 1;
  for (const size_t i : {attention::kValues, attention::kKeys, attention::kQueries}) {
    if (heads == 1) heads = count_heads(site.graph, site.node.inputs[i]);
  }
  const Arranger arranger{site, site.output()[0] / heads, heads};
  Heads choice = site.options.heads;
  if (choice == Heads::kAuto && site.options.prefer == ExportOptions::Prefer::kLoadTime) {
    choice = Heads::kWhole;
  }
  Forms forms;
  if (choice != Heads::kWhole || heads == 1) {
    forms.push_back(arranger.head_by_head(false));
    if (arranger.batch > 1) forms.push_back(arranger.head_by_head(true));
  }
  if (choice != Heads::kSplit) {
    forms.insert(forms.end(),
                 {arranger.in_einsums(), arranger.in_matmuls(Arrangement::kChannelsFirst),
                  arranger.in_matmuls(Arrangement::kMatmul)});
  }
  return forms;
}

/// Each operand may be held transposed, and so may the result, since (a b)' is b' a'.
Forms forms_of_matmul(const Site& site) {
  const auto frame = [](const Shape& x, bool transposed) {
    return in_order({1, x[0], x[1], x[2]}, transposed ? Dims{0, 1, 3, 2} : all_axes(4));
  };
  Forms forms;
  for (int flips = 0; flips < 8; ++flips) {
    const bool a = (flips & 1) != 0, b = (flips & 2) != 0, y = (flips & 4) != 0;
    forms.push_back({{{frame(site.input(0), a)}, {frame(site.input(1), b)}},
                     frame(site.output(), y),
                     [=](Mil& mil, Vars x) {
                       return y ? mil.matmul(x[1], x[0], !b, !a) : mil.matmul(x[0], x[1], a, b);
                     }});
  }
  return forms;
}

}  // namespace

Forms attention_forms(const Site& site) {
  if (site.node.op == Op::kAttention) return forms_of_attention(site);
  return site.node.op == Op::kMatMul ? forms_of_matmul(site) : Forms{};
}

}  // namespace edgewise::ane
