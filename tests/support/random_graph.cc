#include "support/random_graph.h"

#include <cmath>
#include <numbers>

#include "graph/builder.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/rows.h"
#include "support/dice.h"

namespace edgewise::testing {
namespace {

constexpr int64_t kMostElements = 4096;
constexpr int64_t kLongestSum = 96;

/// Grows a graph by moves. Each takes a value and returns a new one, or the same if it does not
/// fit.
class Generator {
 public:
  explicit Generator(uint64_t seed) : dice_(seed) {}

  Graph run() {
    const Shape image = {dice_.pick({1, 1, 2}), dice_.pick({1, 3, 4, 8, 12, 17}),
                         dice_.between(3, 9), dice_.between(3, 9)};
    values_.push_back(graph_.add_input("x", {DType::kFloat32, image}));
    if (dice_.one_in(3)) values_.push_back(graph_.add_input("z", {DType::kFloat32, image}));

    using G = Generator;
    constexpr std::array kMoves = {
        &G::transpose, &G::transpose, &G::reshape,  &G::slice,      &G::broadcast,
        &G::concat,    &G::pad,       &G::conv,     &G::conv,       &G::conv_transpose,
        &G::pool,      &G::resize,    &G::linear,   &G::matmul,     &G::attention,
        &G::rowwise,   &G::reduce,    &G::activate, &G::activate,   &G::gate,
        &G::affine,    &G::affine,    &G::combine,  &G::layer_norm, &G::residual_block};
    for (int64_t move = 0, moves = dice_.between(3, 12); move < moves; ++move) {
      b_.set_sources({fmt::format("move{}", move)});
      const ValueId x = dice_.one_in(4) ? any_value() : values_.back();
      const ValueId y = (this->*kMoves[dice_.index(kMoves.size())])(x);
      if (y != x && count(y) <= kMostElements) values_.push_back(y);
    }
    graph_.outputs.push_back({"y", values_.back()});
    while (dice_.one_in(2) && graph_.outputs.size() < 4) {
      graph_.outputs.push_back({fmt::format("y{}", graph_.outputs.size()), any_value()});
    }
    return without_dead_code(graph_);
  }

 private:
  const Shape& shape(ValueId x) const { return b_.shape(x); }
  size_t rank(ValueId x) const { return shape(x).size(); }
  int64_t count(ValueId x) const { return b_.type(x).count(); }
  ValueId any_value() { return values_[dice_.index(values_.size())]; }

  /// Offers an inner value to later moves and to the outputs, which must then keep it.
  ValueId sometimes_share(ValueId x) {
    if (dice_.one_in(6) && count(x) <= kMostElements) values_.push_back(x);
    return x;
  }

  /// Another value with as many elements as `x`, in its shape.
  ValueId partner(ValueId x) {
    const size_t start = dice_.index(values_.size());
    for (size_t i = 0; i < values_.size(); ++i) {
      const ValueId other = values_[(start + i) % values_.size()];
      if (other != x && count(other) == count(x)) return b_.reshape(other, shape(x));
    }
    return b_.activate(x, {Op::kCos});
  }

  /// Scaled for a sum of `terms` products, and sometimes one that is in use already.
  ValueId constant(const Shape& shape, int64_t terms = 3) {
    for (const ValueId earlier : constants_) {
      if (b_.shape(earlier) == shape && dice_.one_in(2)) return earlier;
    }
    const ValueId values = b_.constant(random_tensor({DType::kFloat32, shape}, dice_.seed()));
    return constants_.emplace_back(
        b_.with_scalar(Op::kMul, values, std::sqrt(3 / static_cast<double>(terms))));
  }

  ValueId as_image(ValueId x) {
    return rank(x) == 4 ? x : b_.reshape(x, dice_.factors(count(x), 4));
  }

  /// Applies `body` to a matrix whose rows run along one axis of `x`.
  template <typename Body>
  ValueId along_an_axis(ValueId x, const Body& body) {
    Dims order = all_axes(rank(x));
    std::rotate(order.begin() + dice_.index(rank(x)), order.end() - 1, order.end());
    Shape moved = permuted(shape(x), order);
    if (moved.back() > kLongestSum) return x;
    const ValueId rows =
        body(b_.reshape(b_.transpose(x, order), {count(x) / moved.back(), moved.back()}));
    moved.back() = shape(rows)[1];
    return b_.transpose(b_.reshape(rows, moved), inverse_permutation(order));
  }

  ValueId transpose(ValueId x) { return b_.transpose(x, dice_.permutation(rank(x))); }
  ValueId reshape(ValueId x) { return b_.reshape(x, dice_.factors(count(x), dice_.between(2, 5))); }

  ValueId slice(ValueId x) {
    const size_t axis = dice_.index(rank(x));
    const int64_t size = shape(x)[axis], step = dice_.pick({1, 1, 2, -1});
    const int64_t skipped = dice_.between(0, size / 2);
    const int64_t most = ceil_div(size - skipped, std::abs(step));
    return b_.slice(x, axis, step > 0 ? skipped : size - 1 - skipped,
                    dice_.between(ceil_div(most, 2), most), step);
  }

  ValueId broadcast(ValueId x) {
    Shape wider = shape(x);
    for (Size& size : wider) size = size == 1 ? Size(dice_.between(1, 3)) : size;
    return b_.broadcast(x, wider);
  }

  ValueId concat(ValueId x) {
    std::vector<ValueId> parts = {x, partner(x)};
    if (dice_.one_in(3)) parts.push_back(dice_.one_in(2) ? x : constant(shape(x)));
    if (dice_.one_in(2)) std::ranges::reverse(parts);
    return b_.concat(parts, dice_.index(rank(x)));
  }

  ValueId pad(ValueId x) {
    x = as_image(x);
    Ints pads(8, 0);
    for (const int i : {2, 3, 6, 7}) pads[i] = dice_.between(0, 2);
    if (dice_.one_in(5)) pads[1] = 1;
    const ValueId value = b_.filled({}, dice_.pick({0.0, 0.0, 0.5}));
    const ValueId y = sometimes_share(b_.add(ops::Pad{to_sizes(pads)}, {x, value}));
    return dice_.one_in(3) ? y : dice_.one_in(2) ? conv(y) : pool(y);
  }

  /// A window that fits `x`, and that has a tap inside it wherever it stands.
  Window window(ValueId x, int64_t size) {
    const int64_t stride = dice_.pick({1, 1, 2}), dilation = dice_.one_in(6) ? 2 : 1;
    Window slides;
    for (const int64_t length : shape(x).from(2)) {
      Slide slide{dice_.one_in(8) ? dice_.between(1, 3) : size, stride, dilation};
      if (length < 2 * dilation) slide.dilation = 1;
      slide.pad_before = dice_.one_in(4) ? 0 : slide.size / 2;
      slide.pad_after = dice_.one_in(4) ? 0 : slide.size / 2;
      slides.push_back(length + slide.pad_before + slide.pad_after < slide.reach() ? Slide{}
                                                                                   : slide);
    }
    return slides;
  }

  ValueId weighted(OpKind op, ValueId x, const Window& slides, int64_t groups, int64_t outputs) {
    const Shape filters = {groups, outputs, shape(x)[1] / groups, slides[0].size, slides[1].size};
    const ValueId weights = constant(filters, element_count(filters.from(2)));
    return b_.add(Op(op).with(slides), {x, weights, constant({groups * outputs})});
  }

  ValueId grouped(OpKind op, ValueId x, const Window& slides) {
    const int64_t channels = shape(x)[1];
    if (channels > kLongestSum) return x;
    const int64_t groups = dice_.pick<int64_t>({1, 1, channels, dice_.divisor(channels)});
    const int64_t outputs = groups == 1 ? dice_.pick({1, 3, 8, 16, 21}) : dice_.pick({1, 1, 2});
    return weighted(op, x, slides, groups, outputs);
  }

  ValueId conv(ValueId x) {
    x = as_image(x);
    return grouped(Op::kConv, x, window(x, dice_.pick({1, 1, 2, 3, 3, 5})));
  }

  ValueId conv_transpose(ValueId x) {
    x = as_image(x);
    Window slides;
    while (slides.size() < 2) {
      Slide slide{dice_.between(1, 4), dice_.between(1, 3), dice_.one_in(5) ? 2 : 1};
      slide.pad_before = dice_.between(0, (slide.size - 1) / 2);
      slide.pad_after = dice_.between(1 - slide.stride, (slide.size - 1) / 2);
      slides.push_back(slide);
    }
    return grouped(Op::kConvTranspose, x, slides);
  }

  ValueId residual_block(ValueId x) {
    x = as_image(x);
    const int64_t channels = shape(x)[1], size = dice_.pick({1, 3});
    if (channels > 32) return x;
    const Window slides(2, {size, 1, 1, size / 2, size / 2});
    const int64_t groups = dice_.one_in(3) ? channels : 1;
    ValueId y = sometimes_share(weighted(Op::kConv, x, slides, groups, channels / groups));
    if (dice_.one_in(2)) y = sometimes_share(affine(y));
    return activate(sometimes_share(b_.add(Op::kAdd, {y, x})));
  }

  ValueId pool(ValueId x) {
    x = as_image(x);
    const Window slides = window(x, dice_.between(2, 3));
    ops::Pool op = ops::Pool::of(Op::kMaxPool, slides);
    op.ceil_mode = dice_.between(0, 1) == 1;
    op.counts_pads = dice_.between(0, 1) == 1;
    op.kind = dice_.pick({Op::kMaxPool, Op::kAveragePool});
    return b_.add(op, {x});
  }

  ValueId resize(ValueId x) {
    x = as_image(x);
    Ints sizes = to_ints(shape(x));
    Floats scales(4, 1);
    for (const int axis : {2, 3}) {
      const int64_t from = sizes[axis];
      sizes[axis] = dice_.one_in(2) ? 2 * from : dice_.between(1, 2 * from);
      scales[axis] = static_cast<double>(sizes[axis]) / static_cast<double>(from);
    }
    using enum Interpolation;
    using enum ops::Resize::Transform;
    using enum ops::Resize::Rounding;
    return b_.add(ops::Resize{Shape(sizes), scales,
                              dice_.pick({kNearest, kNearest, kLinear, kLinear, kCubic}),
                              dice_.pick({kHalfPixel, kAsymmetric, kAlignCorners}),
                              dice_.pick({kFloor, kPreferFloor})},
                  {x});
  }

  ValueId project(ValueId rows, int64_t outputs) {
    const int64_t inputs = shape(rows)[1];
    return b_.add(Op::kLinear, {rows, constant({1, outputs, inputs}, inputs), constant({outputs})});
  }

  ValueId linear(ValueId x) {
    return along_an_axis(x, [&](ValueId rows) {
      return project(rows, dice_.one_in(2) ? shape(rows)[1] : Size(dice_.between(1, 20)));
    });
  }

  ValueId matmul(ValueId x) {
    const Shape s = dice_.factors(count(x), 3);
    if (s[0] * s[1] * s[1] > kMostElements || s[2] > kLongestSum) return x;
    const ValueId left = b_.reshape(x, s);
    const ValueId right = dice_.one_in(3) ? constant(s) : b_.activate(partner(left), {Op::kTanh});
    const ValueId y = b_.add(Op::kMatMul, {left, b_.transpose(right, {0, 2, 1})});
    return b_.with_scalar(Op::kDiv, y, std::sqrt(static_cast<double>(s[2])));
  }

  ValueId attention(ValueId x) {
    const Shape s = dice_.factors(count(x), 3);
    const int64_t batch = s[0], tokens = s[1], heads = dice_.between(1, 3);
    const int64_t depth = dice_.pick({2, 5, 8});
    if (batch * tokens * (tokens + 24) > 2 * kMostElements || s[2] > kLongestSum) return x;
    const ValueId rows = b_.reshape(b_.activate(x, {Op::kTanh}), {batch * tokens, s[2]});
    const auto operand = [&] {
      const ValueId y = b_.reshape(project(rows, heads * depth), {batch, tokens, heads, depth});
      return b_.reshape(b_.transpose(y, {0, 2, 1, 3}), {batch * heads, tokens, depth});
    };
    const ValueId q = operand(), k = sometimes_share(operand()), v = operand();
    ValueId scores = b_.add(Op::kMatMul, {q, b_.transpose(k, {0, 2, 1})});
    scores = b_.with_scalar(Op::kDiv, scores, std::sqrt(static_cast<double>(depth)));
    if (dice_.one_in(2)) scores = b_.elementwise(Op::kAdd, {scores, constant({tokens, tokens})});
    const Shape matrix = {batch * heads * tokens, tokens};
    const ValueId weights = sometimes_share(b_.add(Op::kSoftmax, {b_.reshape(scores, matrix)}));
    const ValueId y = b_.add(Op::kMatMul, {b_.reshape(weights, shape(scores)), v});
    return b_.transpose(b_.reshape(y, {batch, heads, tokens, depth}), {0, 2, 1, 3});
  }

  ValueId rowwise(ValueId x) {
    return along_an_axis(x, [&](ValueId rows) {
      if (dice_.one_in(2)) return b_.add(dice_.pick({Op::kSoftmax, Op::kLogSoftmax}), {rows});
      const Shape row = {shape(rows)[1]};
      const ValueId scale = constant(row), bias = constant(row);
      return b_.add(ops::LayerNorm{0.1}, {rows, scale, bias});
    });
  }

  /// A reduction, alone or broadcast back over its input.
  ValueId reduce(ValueId x) {
    const ValueId y = along_an_axis(x, [&](ValueId rows) {
      if (!dice_.one_in(4)) {
        return b_.add(dice_.pick({Op::kReduceMean, Op::kReduceMax, Op::kReduceMin}), {rows});
      }
      return b_.with_scalar(Op::kDiv, b_.add(Op::kReduceSum, {rows}),
                            std::sqrt(shape(rows)[1].typical()));
    });
    return dice_.one_in(2) ? y : b_.elementwise(Op::kMul, {x, b_.activate(y, {Op::kSigmoid})});
  }

  /// LayerNorm, spelled out.
  ValueId layer_norm(ValueId x) {
    return along_an_axis(x, [&](ValueId rows) {
      const ValueId centred = b_.elementwise(Op::kSub, {rows, b_.add(Op::kReduceMean, {rows})});
      const ValueId variance = b_.add(Op::kReduceMean, {b_.add(Op::kMul, {centred, centred})});
      const ValueId deviation = b_.activate(b_.with_scalar(Op::kAdd, variance, 0.1), {Op::kSqrt});
      const ValueId y = b_.elementwise(Op::kDiv, {sometimes_share(centred), deviation});
      return b_.elementwise(Op::kAdd, {y, constant({shape(rows)[1]})});
    });
  }

  ValueId activate(ValueId x) {
    return b_.activate(x, dice_.pick<Activation>({{Op::kClip, 0, HUGE_VAL},
                                                  {Op::kClip, -0.5, 0.75},
                                                  {Op::kLeakyRelu, 0.1},
                                                  {Op::kSigmoid},
                                                  {Op::kTanh},
                                                  {Op::kSilu, 1},
                                                  {Op::kGelu},
                                                  {Op::kGeluTanh},
                                                  {Op::kHardSigmoid, 0.2, 0.5},
                                                  {Op::kHardSwish, 1.0 / 6, 0.5},
                                                  {Op::kAbs},
                                                  {Op::kErf},
                                                  {Op::kSoftplus}}));
  }

  /// SiLU, hard-swish or GELU, spelled out.
  ValueId gate(ValueId x) {
    if (dice_.one_in(3)) {
      const ValueId erf = b_.activate(b_.with_scalar(Op::kDiv, x, std::numbers::sqrt2), {Op::kErf});
      const ValueId sum = b_.with_scalar(Op::kAdd, sometimes_share(erf), 1);
      return b_.with_scalar(Op::kMul, b_.add(Op::kMul, {x, sum}), 0.5);
    }
    const auto f = dice_.pick<Activation>({{Op::kSigmoid}, {Op::kHardSigmoid, 1.0 / 6, 0.5}});
    return b_.add(Op::kMul, {x, sometimes_share(b_.activate(x, f))});
  }

  /// Arithmetic with a constant that varies along the channels, or along any other axes.
  ValueId affine(ValueId x) {
    Shape varying = shape(x);
    const bool per_channel = dice_.one_in(2);
    for (size_t axis = 0; axis < varying.size(); ++axis) {
      if (per_channel ? axis != 1 : dice_.one_in(2)) varying[axis] = 1;
    }
    const OpKind op = dice_.pick({Op::kAdd, Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kPRelu});
    ValueId c = constant(varying);
    if (op == Op::kMul || op == Op::kDiv) c = b_.activate(c, {Op::kExp});
    return op != Op::kDiv && dice_.one_in(4) ? b_.elementwise(op, {c, x})
                                             : b_.elementwise(op, {x, c});
  }

  ValueId combine(ValueId x) {
    const OpKind op = dice_.pick({Op::kAdd, Op::kAdd, Op::kSub, Op::kMul, Op::kMax, Op::kMin});
    const ValueId other = op == Op::kMul ? b_.activate(partner(x), {Op::kTanh}) : partner(x);
    return dice_.one_in(2) ? b_.add(op, {x, other}) : b_.add(op, {other, x});
  }

  Dice dice_;
  Graph graph_;
  Builder b_{graph_};
  std::vector<ValueId> values_;
  std::vector<ValueId> constants_;
};

}  // namespace

Graph random_graph(uint64_t seed) { return Generator(seed).run(); }

}  // namespace edgewise::testing
