// Attention, and products of two computed tensors.
#include <cmath>
#include <utility>

#include "export/ane/form.h"
#include "formats/coreml/half.h"
#include "ops/convolution.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace edgewise::ane {
namespace {

using namespace attention;

/// Low enough to hide a key, and high enough that adding a score cannot overflow float16.
constexpr double kLowestMask = -1e4;

/// The primitive has one batch axis. The heads are the part of it that lies side by side in the
/// rows that hold the values, the keys or the queries.
int64_t count_heads(const Site& site) {
  for (const size_t i : {kValues, kKeys, kQueries}) {
    const Shape& shape = site.input(i);
    const auto items =
        look_through_view(site.graph, site.node.inputs[i]).view.rows(shape[1] * shape[2]);
    if (!items || items->starts.modes().empty()) continue;
    const Mode& innermost = items->starts.modes().back();
    if (innermost.stride == shape[2]) return innermost.extent;
  }
  return 1;
}

/// Gives frames to tensors that are [batch, heads, rows, columns].
struct Arranger {
  Frame operator()(const Shape& x, const Dims& order) const {
    return Frame::ordered({batch, heads, x[1], x[2]}, order);
  }
  Frame operator()(const Shape& x, const Dims& order, const Shape& shape) const {
    return Frame::ordered({batch, heads, x[1], x[2]}, order, shape);
  }

  int64_t batch;
  int64_t heads;
};

/// Scaling the queries, and not the scores, keeps the sums small.
Var scaled_queries(Mil& mil, const Node& node, Vars inputs) {
  const double scale = node.op.get<ops::Attention>().scale;
  return scale == 1 ? inputs[kQueries] : mil.with_scalar("mul", inputs[kQueries], scale);
}

/// The highest element along `axis`, which is a constant if `mask` is.
Var highest_along(Mil& mil, Var mask, size_t axis) {
  const std::optional<Tensor> known = mil.known(mask);
  if (!known) return mil.reduce("reduce_max", mask, {static_cast<int64_t>(axis)});
  Shape shape = mil.shape(mask);
  const int64_t keys = std::exchange(shape[axis], 1), inner = element_count(shape.from(axis));
  std::vector<float> highest(element_count(shape), -INFINITY);
  for (int64_t i = 0, n = known->count(); i < n; ++i) {
    float& own = highest[i / (keys * inner) * inner + i % inner];
    own = std::max(own, static_cast<float>(known->get(i)));
  }
  return mil.constant(Tensor::of_floats(shape, highest));
}

bool is_about_zero(const Mil& mil, Var x) {
  const std::optional<Tensor> known = mil.known(x);
  return known && std::ranges::all_of(known->floats(), [](double v) { return std::abs(v) <= 16; });
}

/// A constant like `known`, with `value` for each element of at most `bound`.
Var replaced(Mil& mil, const Tensor& known, double bound, double value) {
  const Tensor copy = known.copy();
  const TensorRef values = copy.ref();
  for (int64_t i = 0, n = copy.count(); i < n; ++i) {
    if (values.get(i) <= bound) values.set(i, value);
  }
  return mil.constant(copy);
}

Var bounded(Mil& mil, Var mask) {
  const std::optional<Tensor> known = mil.known(mask);
  return known ? replaced(mil, *known, kLowestMask, kLowestMask)
               : mil.with_scalar("maximum", mask, kLowestMask);
}

/// The softmax along `axis` of the masked scores.
Var weigh(Mil& mil, const Node& node, Var scores, std::optional<Var> given, int64_t axis) {
  if (!given) return mil.unary("softmax", scores, {{"axis", axis}});
  const auto number = [&](double value) { return mil.scalar(DType::kFloat16, value); };
  // It stands for all masks that swallow a score in float32. Only minus infinity is lower.
  const Var lowest = number(-coreml::kLargestHalf);
  Var mask = *given;
  const auto& op = node.op.get<ops::Attention>();
  if (op.fill) {
    const Var hidden = mil.compare("less", mask, lowest);
    const double fill = std::max<double>(*op.fill, -coreml::kLargestHalf);
    scores = mil.select(hidden, number(0), scores);
    const std::optional<Tensor> known = mil.known(mask);
    mask = known ? replaced(mil, *known, -HUGE_VAL, fill) : mil.select(hidden, number(fill), mask);
  } else if (op.cutoff) {
    scores = mil.select(mil.compare("less_equal", mask, lowest), number(0), scores);
  }
  const Var highest = highest_along(mil, mask, axis);
  if (is_about_zero(mil, highest)) {
    return mil.unary("softmax", mil.binary("add", scores, bounded(mil, mask)), {{"axis", axis}});
  }

  // Beside a large mask, float16 keeps little of a score. So each query's highest mask is taken off
  // the others, and where that one would have swallowed the scores they are dropped.
  if (!op.hiding()) {
    scores =
        mil.binary("mul", scores, mil.cast(mil.compare("less", lowest, highest), DType::kFloat16));
  }
  mask = bounded(mil, mil.binary("sub", mask, mil.binary("maximum", highest, lowest)));
  const Var weights = mil.unary("softmax", mil.binary("add", scores, mask), {{"axis", axis}});
  if (!op.zero_nan && !op.zero_blind) return weights;
  return mil.select(mil.compare("less", highest, lowest), number(0), weights);
}

std::optional<Var> mask_of(Vars inputs) {
  return inputs.size() > kMask ? std::optional(inputs[kMask]) : std::nullopt;
}

/// All heads in two matmuls, on (B, H, S, D) or else on (B, H, D, S), which is (B, C, 1, S).
Form matmul_form(const Site& site, const Arranger& arrange, bool channels_first) {
  const Dims order = channels_first ? Dims{0, 1, 3, 2} : all_axes(4);
  Form form{
      {}, arrange(site.output(), order), [&node = site.node, channels_first](Mil& mil, Vars x) {
        const Var scores =
            mil.matmul(scaled_queries(mil, node, x), x[kKeys], channels_first, !channels_first);
        const Var weights = weigh(mil, node, scores, mask_of(x), 3);
        return channels_first ? mil.matmul(x[kValues], weights, false, true)
                              : mil.matmul(weights, x[kValues]);
      }};
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    form.inputs.push_back({arrange(site.input(i), i == kMask ? all_axes(4) : order), i == kMask});
  }
  return form;
}

/// [n, c, h, w] times [n, w, h, u], the one einsum that MIL has.
Var einsum(Mil& mil, Var x, Var y) {
  TensorType result = mil.type(x);
  result.shape.back() = mil.shape(y).back();
  return mil.add("einsum", {{"values", x}, {"values", y}}, {{"equation", "nchw,nwhu->nchu"}},
                 result);
}

/// Queries and values are (N, D, Y, S), and keys (N, S, Y, D). N and Y are both batches.
Var attend(Mil& mil, const Node& node, Var queries, Var keys, Var values, std::optional<Var> mask) {
  return einsum(mil, values, weigh(mil, node, einsum(mil, keys, queries), mask, 1));
}

/// All heads at once, with the heads on N and the batch folded onto Y.
Form folded_form(const Site& site, const Arranger& arrange) {
  const Dims by_channel = {1, 3, 0, 2}, by_key = {1, 2, 0, 3};
  Form form{{}, arrange(site.output(), by_channel), [&node = site.node](Mil& mil, Vars x) {
              return attend(mil, node, scaled_queries(mil, node, x), x[kKeys], x[kValues],
                            mask_of(x));
            }};
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    form.inputs.push_back({arrange(site.input(i), i == kKeys ? by_key : by_channel), i == kMask});
  }
  return form;
}

Var write_split(Mil& mil, const Node& node, Vars x, int64_t heads) {
  const Var queries = scaled_queries(mil, node, x);
  std::vector<Var> results;
  results.reserve(heads);
  for (int64_t head = 0; head < heads; ++head) {
    const auto part = [&](Var all, size_t axis) {
      const int64_t size = mil.shape(all)[axis] / heads;
      return mil.slice(all, axis, head * size, size);
    };
    std::optional<Var> mask = mask_of(x);
    if (mask) {
      const Var own = mil.shape(*mask)[0] == 1 ? *mask : part(*mask, 0);
      mask = mil.reshape(own, Shape(mil.shape(own).from(1)));
    }
    results.push_back(
        attend(mil, node, part(queries, 1), part(x[kKeys], 3), part(x[kValues], 1), mask));
  }
  return mil.concat(results, 1);
}

/// Apple's recipe: each head by itself, on (B, C, 1, S). Or, `folded`, on (1, C, B, S).
Form split_form(const Site& site, const Arranger& arrange, bool folded) {
  const auto [batch, heads] = arrange;
  const int64_t n = folded ? 1 : batch, y = folded ? batch : 1;
  const auto by_channel = [&, heads = heads](const Shape& x) {
    return arrange(x, folded ? Dims{1, 3, 0, 2} : Dims{0, 1, 3, 2}, {n, heads * x[2], y, x[1]});
  };
  const Shape& keys = site.input(kKeys);
  Form form{{{by_channel(site.input(kQueries))},
             {arrange(keys, folded ? Dims{2, 0, 1, 3} : Dims{0, 2, 1, 3},
                      {n, keys[1], y, heads * keys[2]})},
             {by_channel(site.input(kValues))}},
            by_channel(site.output()),
            [&node = site.node, heads = heads](Mil& mil, Vars x) {
              return write_split(mil, node, x, heads);
            }};
  if (site.node.inputs.size() > kMask) {
    const Shape& mask = site.input(kMask);
    form.inputs.push_back({arrange(mask, folded ? Dims{1, 3, 0, 2} : Dims{1, 0, 3, 2},
                                   {heads, n, mask[2], y, mask[1]}),
                           true});
  }
  return form;
}

Forms forms_of_attention(const Site& site) {
  using Heads = Options::Heads;
  const int64_t heads = count_heads(site);
  const Arranger arrange{site.output()[0] / heads, heads};
  Heads choice = site.options.heads;
  if (choice == Heads::kAuto && site.options.prefer == Options::Prefer::kLoadTime) {
    choice = Heads::kWhole;
  }
  Forms forms;
  if (choice != Heads::kWhole || heads == 1) {
    forms.push_back(split_form(site, arrange, false));
    if (arrange.batch > 1) forms.push_back(split_form(site, arrange, true));
  }
  if (choice != Heads::kSplit) {
    forms.push_back(folded_form(site, arrange));
    for (const bool first : {true, false}) forms.push_back(matmul_form(site, arrange, first));
  }
  return forms;
}

/// Each operand may be held transposed, and so may the result, since (a b)' is b' a'.
Forms forms_of_matmul(const Site& site) {
  const auto frame = [](const Shape& x, bool transposed) {
    return Frame::ordered({1, x[0], x[1], x[2]}, transposed ? Dims{0, 1, 3, 2} : all_axes(4));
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
