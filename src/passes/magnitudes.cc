#include "passes/magnitudes.h"

#include <cstring>

#include "ops/matmul.h"
#include "ops/quantized.h"
#include "ops/rows.h"

namespace edgewise::magnitudes {
namespace {

/// Sizes stay between these, unless they are zero.
constexpr double kVanishing = 1e-30, kEnormous = 1e30;

constexpr Range kInput = {.sizes = {kLoudInput, 1, 0x1p-8, kVanishing}};
constexpr Range kLayerResult = {.sizes = {0x1p10, 1, 0x1p-8, 0}};
constexpr Range kInteger = {.sizes = {0x1p20, 1, 1, 0}};

template <typename Size>
Range with_sizes(double low, double high, const Size& size) {
  Range range{low, high};
  for (const Level level : kLevels) range.sizes[level] = size(level);
  return range;
}

Range between(double low, double high) {
  const double bound = std::max(-low, high);
  return {low, high, {bound, std::min(bound, 1.0), std::min(bound, 1.0), 0}};
}

/// Brings the sizes within the bounds. One that is not finite, as after a division by exact zeros,
/// is that of the level before.
Range settled(Range range) {
  if (!(range.low > -kEnormous)) range.low = -HUGE_VAL;
  if (!(range.high < kEnormous)) range.high = HUGE_VAL;
  const double nearest = std::max({range.low, -range.high, 0.0});
  double before = kEnormous;
  for (double& size : range.sizes) {
    size = std::max(std::min(std::isfinite(size) ? size : before, range.bound()), nearest);
    before = size = size == 0 ? 0 : std::clamp(size, kVanishing, kEnormous);
  }
  return range;
}

Range of_constant(const Tensor& constant) {
  constexpr Range kZeros = {0, 0, {}, 0};
  if (constant.count() == 0) return kZeros;
  // The order of the elements does not matter, so weights are read as they lie.
  int64_t stored = 1;
  for (const Mode& mode : constant.layout().modes())
    stored *= mode.stride == 0 ? Size(1) : mode.extent;
  const Layout& own = constant.layout();
  const Tensor source =
      own.end_position() - own.first_position() == stored ? constant : constant.dense();
  const int64_t end = source.layout().end_position();
  const bool is_float32 = source.dtype() == DType::kFloat32;

  double low = HUGE_VAL, high = -HUGE_VAL, least = HUGE_VAL, sum = 0, squares = 0, count = 0;
  for (int64_t i = source.layout().first_position(); i < end; ++i) {
    float single = 0;
    if (is_float32) std::memcpy(&single, source.storage() + i * sizeof single, sizeof single);
    const double x = is_float32 ? single : load_float(source.dtype(), source.storage(), i);
    if (!std::isfinite(x)) continue;
    low = std::min(low, x);
    high = std::max(high, x);
    least = std::min(least, x == 0 ? HUGE_VAL : std::abs(x));
    sum += x;
    squares += x * x;
    ++count;
  }
  if (least == HUGE_VAL) return kZeros;
  const double typical = std::sqrt(squares / count);
  return {low, high, {std::max(-low, high), typical, typical, least}, sum / count};
}

Range joined(const Range& a, const Range& b) {
  Range range = with_sizes(std::min(a.low, b.low), std::max(a.high, b.high),
                           [&](Level k) { return std::max(a.sizes[k], b.sizes[k]); });
  const auto [less, more] = std::minmax(a.sizes[kSilent], b.sizes[kSilent]);
  range.sizes[kSilent] = less > 0 ? less : std::min(more, kVanishing);
  return range;
}

Range negated(Range x) {
  x.low = -std::exchange(x.high, -x.low);
  return x;
}

Range sum_of(const Range& a, const Range& b) {
  Range range = with_sizes(a.low + b.low, a.high + b.high,
                           [&](Level k) { return std::hypot(a.sizes[k], b.sizes[k]); });
  const auto is_bias = [](const Range& x) { return x.is_constant() && x.low < 0 && x.high > 0; };
  const bool opposed = (a.high > 0 && b.low < 0) || (a.low < 0 && b.high > 0);
  if (is_bias(a) || is_bias(b)) {
    range.sizes[kSilent] = 0;
  } else if (opposed && std::isfinite(range.bound())) {
    range.sizes[kSilent] = kVanishing;  // As in 1 - sigmoid(x).
  }
  return range;
}

Range product_of(const Range& a, const Range& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  Range range = with_sizes(&a == &b ? std::max(low, 0.0) : low, high,
                           [&](Level k) { return a.sizes[k] * b.sizes[k]; });
  range.is_rounded = a.is_rounded || b.is_rounded;
  // Two factors that each fit have a product that need not.
  if (!a.is_constant() && !b.is_constant()) {
    range.sizes[kSilent] = std::max(range.sizes[kSilent], kVanishing);
  }
  return range;
}

Range quotient_of(const Range& a, const Range& b) {
  Range inverse = with_sizes(-HUGE_VAL, HUGE_VAL, [&](Level k) { return 1 / b.sizes[k]; });
  if (b.low >= 0 || b.high <= 0) {
    inverse.low = b.high == 0 ? -HUGE_VAL : 1 / b.high;
    inverse.high = b.low == 0 ? HUGE_VAL : 1 / b.low;
  }
  if (b.is_constant()) std::swap(inverse.sizes[kLoud], inverse.sizes[kSilent]);
  inverse.mean = b.mean;
  return product_of(a, inverse);
}

Range power_of(const Range& x, const Range& exponent) {
  if (!exponent.is_constant())
    return {x.low >= 0 ? 0 : -HUGE_VAL, HUGE_VAL, {kEnormous, 1, 1, kVanishing}};
  const auto raised = [&](double p) {
    const bool is_odd = std::abs(std::fmod(p, 2)) == 1;
    const double high = std::pow(p < 0 ? std::max(x.low, 0.0) : x.bound(), p);
    Range range = with_sizes(x.low < 0 && is_odd ? -high : 0, high,
                             [&](Level k) { return std::pow(x.sizes[k], p); });
    if (p > 1) range.sizes[kSilent] = std::max(range.sizes[kSilent], kVanishing);
    return settled(range);
  };
  return exponent.low == exponent.high ? raised(exponent.low)
                                       : joined(raised(exponent.low), raised(exponent.high));
}

Range maximum_of(const Range& a, const Range& b) {
  // A bound far below counts for nothing.
  const auto part = [](const Range& x, Level k) {
    return x.is_constant() && x.high <= 0 ? 0 : x.sizes[k];
  };
  return with_sizes(std::max(a.low, b.low), std::max(a.high, b.high),
                    [&](Level k) { return std::max(part(a, k), part(b, k)); });
}

Range activated(const Range& x, const Activation& activation) {
  const auto f = [&](double at) {
    return activation(std::max(std::min({at, x.high, kEnormous}), std::max(x.low, -kEnormous)));
  };
  Range range = with_sizes(HUGE_VAL, -HUGE_VAL, [&](Level k) {
    return std::fmax(std::abs(f(x.sizes[k])), std::abs(f(-x.sizes[k])));
  });
  for (const double at : {-kEnormous, -1.0, -kVanishing, 0.0, 1.0, kEnormous}) {
    range.low = std::fmin(range.low, f(at));
    range.high = std::fmax(range.high, f(at));
  }
  const Op op = activation;
  if (op == Op::kSin) return {-1, 1, x.sizes};
  if (op == Op::kCos) return between(-1, 1);
  if (op == Op::kTan || range.low > range.high) return kLayerResult;
  if (op.is(Op::kExp, Op::kSigmoid, Op::kSoftplus)) {
    range.sizes[kSilent] = std::max(f(-x.sizes[kLoud]), kVanishing);
  }
  range.is_rounded = op.is(Op::kCeil, Op::kFloor, Op::kRound);
  // These have zeros at sizes that happen to be our levels.
  if (op.is(Op::kAcos, Op::kAcosh, Op::kFloor, Op::kLog, Op::kRound)) {
    for (const Level k : {kLoud, kUsual, kQuiet}) range.sizes[k] = std::fmax(range.sizes[k], 1);
  }
  return range;
}

/// Training keeps activations near their usual size, so a layer is taken to bring its input some
/// way back there. Trained networks have gains of 30 or so, which make up for the layers around
/// them.
double recovered(const Range& x, Level k) {
  constexpr double kRecovery = 4, kLoudRecovery = 32;
  const double size = x.sizes[k], usual = kLayerResult.sizes[k];
  if (x.sizes[kUsual] > kLayerResult.sizes[kLoud]) return size;
  const bool is_plausible = k == kLoud && size <= kLargestHalf;
  return std::clamp(usual, size / (is_plausible ? kLoudRecovery : kRecovery), size * kRecovery);
}

double usual_gain(const Range& w, double depth) {
  return std::max(w.sizes[kUsual] * std::sqrt(depth), w.low >= 0 ? w.mean.value_or(0) * depth : 0);
}

/// The largest L1 norm of the `depth` weights of one result, which lie `stride` apart.
double worst_gain(const Tensor& weights, int64_t depth, int64_t stride) {
  const auto elements = weights.floats();
  double worst = 0;
  for (int64_t block = 0; block < std::ssize(elements); block += depth * stride) {
    for (int64_t first = block; first < block + stride; ++first) {
      double norm = 0;
      for (int64_t i = 0; i < depth; ++i) norm += std::abs(elements[first + i * stride]);
      worst = std::max(worst, norm);
    }
  }
  return worst;
}

Range contracted(const Range& a, const Range& b, double depth) {
  const bool positive = a.low >= 0 && b.low >= 0;
  const Range &x = a.is_constant() ? b : a, &w = a.is_constant() ? a : b;
  const double gain = usual_gain(w, depth);
  return with_sizes(positive ? 0 : -HUGE_VAL, HUGE_VAL, [&](Level k) {
    if (k == kSilent && x.sizes[k] <= kLargestHalf) return positive ? x.sizes[k] * w.sizes[k] : 0;
    return w.is_constant() ? gain * recovered(x, k) : x.sizes[k] * w.sizes[k] * std::sqrt(depth);
  });
}

Range summed(const Range& x, double count) {
  return with_sizes(std::min(x.low, x.low * count), std::max(x.high, x.high * count), [&](Level k) {
    return x.sizes[k] * (k == kSilent ? 1 : k == kLoud || x.low >= 0 ? count : std::sqrt(count));
  });
}

Range normalized(const Range& x, const Range& scale, const Range& bias, double epsilon) {
  constexpr double kOutlier = 8;
  return with_sizes(-HUGE_VAL, HUGE_VAL, [&](Level k) {
    if (k == kLoud)
      return std::hypot(kOutlier * scale.sizes[kUsual], scale.sizes[k], bias.sizes[k]);
    const double normal = x.sizes[k] / std::sqrt(x.sizes[k] * x.sizes[k] + epsilon);
    return k == kSilent ? 0 : std::hypot(normal * scale.sizes[k], bias.sizes[k]);
  });
}

/// Whether `node` is x - max(x), as in a softmax of several nodes.
bool subtracts_maximum(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op != Op::kSub) return false;
  const auto root = [&](ValueId x) { return look_through_view(graph, x).root; };
  const Node* maximum = graph.producer(root(node->inputs[1]), Op::kReduceMax);
  return maximum != nullptr && root(maximum->inputs[0]) == root(node->inputs[0]);
}

/// Whether `x` is exp(x - max(x)), so that each row has a 1.
bool peaks_at_one(const Graph& graph, ValueId x) {
  const Node* node = graph.producer(look_through_view(graph, x).root);
  if (node == nullptr) return false;
  if (node->op == Op::kExp) return subtracts_maximum(graph, graph.producer(node->inputs[0]));
  return node->op.activation().kind == Op::kExp && subtracts_maximum(graph, node);
}

Range of_type(DType dtype, const Range& as_float) {
  if (is_float(dtype)) return as_float;
  if (dtype == DType::kBool) return between(0, 1);
  return size_of(dtype) == 1 ? between(dtype == DType::kInt8 ? INT8_MIN : 0, UINT8_MAX) : kInteger;
}

class Estimator {
 public:
  explicit Estimator(const Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) {
      const Range& unknown = value.producer == kNoNode ? kInput : kLayerResult;
      ranges().push_back(value.constant ? of_constant(*value.constant)
                                        : of_type(value.type.dtype, unknown));
    }
  }

  Estimate run() && {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      if (!node.op.has(kQuantized) && !node.outputs.empty()) add_node(id, node);
    }
    return std::move(estimate_);
  }

 private:
  std::vector<Range>& ranges() { return estimate_.ranges; }

  void add_node(NodeId id, const Node& node) {
    const auto add = [&](const Op& op, std::vector<size_t> inputs, Range range) {
      range.layers = 0;
      for (const size_t x : inputs) range.layers = std::max(range.layers, ranges()[x].layers);
      if (op == node.op.kind() && (op == Op::kAttention || depth_of(graph_, node) > 0))
        ++range.layers;
      estimate_.operations.push_back({id, op, std::move(inputs), ranges().size()});
      ranges().push_back(settled(range));
      return ranges().size() - 1;
    };
    const size_t own = node.op.as<ops::Convolution>() ? weighted::kBias : node.inputs.size();
    size_t y = add(node.op, {node.inputs.begin(), node.inputs.begin() + own}, range_of(node));
    for (const size_t term : std::span(node.inputs).subspan(own)) {
      y = add(Op::kAdd, {y, term}, sum_of(ranges()[y], ranges()[term]));
    }
    if (const Activation activation = node.op.activation()) {
      y = add(activation, {y}, activated(ranges()[y], activation));
    }
    const DType dtype = graph_.type(node.outputs[0]).dtype;
    if (size_of(dtype) > 1) ranges()[node.outputs[0]] = ranges()[y];
    ranges().pop_back();
    estimate_.operations.back().result = node.outputs[0];
  }

  /// Without the bias, the residual and the activation.
  Range range_of(const Node& node) {
    const Op& op = node.op;
    const auto x = [&](size_t i) -> const Range& { return ranges()[node.inputs[i]]; };
    if (op.as<Activation>()) return activated(x(0), node.op.get<Activation>());
    if (const int64_t depth = depth_of(graph_, node)) {
      Range range = contracted(x(0), x(1), static_cast<double>(depth));
      range.sizes[kLoud] = std::max(range.sizes[kLoud], loud_as_first_layer(node, depth));
      return range;
    }
    if (op == Op::kAdd) return sum_of(x(0), x(1));
    if (op == Op::kSub) {
      Range range = sum_of(x(0), negated(x(1)));
      if (subtracts_maximum(graph_, &node)) range.high = 0;
      return range;
    }
    if (op == Op::kMul) return product_of(x(0), x(1));
    if (op == Op::kDiv) return quotient_of(x(0), x(1));
    if (op == Op::kPow) return power_of(x(0), x(1));
    if (op == Op::kMax) return maximum_of(x(0), x(1));
    if (op == Op::kMin) return negated(maximum_of(negated(x(0)), negated(x(1))));
    if (op == Op::kPRelu) return joined(x(0), product_of(x(0), x(1)));
    if (op.is(Op::kMod, Op::kRem))
      return {-x(1).bound(), x(1).bound(), {x(1).sizes[kLoud], 1, 1, 0}};
    if (op == Op::kWhere) return joined(x(1), x(2));
    if (op == Op::kPad) return joined(x(0), x(1));
    if (op.is(Op::kScatterElements, Op::kScatterND)) return joined(x(0), x(2));
    if (op == Op::kConcat) {
      Range range = x(0);
      for (size_t i = 1; i < node.inputs.size(); ++i) range = joined(range, x(i));
      return range;
    }
    if (op == Op::kLayerNorm)
      return normalized(x(0), x(1), x(2), node.op.get<ops::LayerNorm>().epsilon);
    if (op == Op::kCast && !is_float(graph_.type(node.outputs[0]).dtype)) {
      return {x(0).low, x(0).high, x(0).sizes, {}, is_float(graph_.type(node.inputs[0]).dtype)};
    }
    if (op == Op::kDequantize) return dequantized(node);
    if (op == Op::kAttention) return some_of(x(attention::kValues));
    if (op.has(kMoves) ||
        op.is(Op::kCast, Op::kAveragePool, Op::kMaxPool, Op::kResize, Op::kGridSample,
              Op::kRoiAlign, Op::kReduceMax, Op::kReduceMean, Op::kReduceMin)) {
      return some_of(x(0));
    }
    return along_rows(node).value_or(ranges()[node.outputs[0]]);
  }

  /// No training keeps an input from matching the weights, as a tone matches a row of a DFT.
  double loud_as_first_layer(const Node& node, int64_t depth) {
    const size_t side = graph_.constant(node.inputs[1]) != nullptr ? 1 : 0;
    const Tensor* weights = graph_.constant(node.inputs[side]);
    const Range &w = ranges()[node.inputs[side]], &x = ranges()[node.inputs[1 - side]];
    if (weights == nullptr || x.layers > 0 || (side == 0 && node.op.as<ops::Convolution>()))
      return 0;
    const double peak =
        x.bound() <= kLargestHalf ? x.bound() : x.sizes[kLoud] * kProvedInput / kLoudInput;
    const int64_t stride = node.op == Op::kMatMul && side == 1 ? weights->shape().back() : Size(1);
    const double worst = peak * worst_gain(*weights, depth, stride);
    return worst > kLargestHalf ? worst : peak * usual_gain(w, static_cast<double>(depth));
  }

  static Range some_of(const Range& x) { return {x.low, x.high, x.sizes, {}, x.is_rounded}; }

  Range dequantized(const Node& node) const {
    const Affine affine = node.op.get<ops::Dequantize>().affine;
    const double reach =
        std::abs(affine.scale) * std::exp2(8.0 * size_of(graph_.type(node.inputs[0]).dtype));
    return {-reach, reach, {std::min(reach, kLayerResult.sizes[kLoud]), reach / 8, reach / 8, 0}};
  }

  std::optional<Range> along_rows(const Node& node) {
    const Op& op = node.op;
    if (!op.as<ops::Reduce>() && !op.as<ops::Cumulative>() && !op.as<ops::Softmax>() &&
        !op.as<ops::ArgReduce>()) {
      return std::nullopt;
    }
    const Range& x = ranges()[node.inputs[0]];
    const auto count =
        static_cast<double>(std::max<int64_t>(foreseen(graph_.shape(node.inputs[0]).back()), 1));
    if (op.as<ops::ArgReduce>()) return between(0, count);
    if (op == Op::kSoftmax) return Range{0, 1, {1, 1 / count, 1 / count, kVanishing}};
    if (op == Op::kLogSoftmax) return Range{-HUGE_VAL, 0, {std::ranges::max(x.sizes), 1, 1, 0}};
    if (op.is(Op::kReduceProd, Op::kCumProd)) return power_of(x, {1, count, {}, 0});
    Range range = summed(x, count);
    if (op == Op::kReduceSum && peaks_at_one(graph_, node.inputs[0])) range.low = 1;
    return range;
  }

  const Graph& graph_;
  Estimate estimate_;
};

}  // namespace

Estimate estimate(const Graph& graph) { return Estimator(graph).run(); }

int64_t foreseen(Size size) {
  constexpr int64_t kGrowth = 16;
  return size.typical() * (size.is_open() ? kGrowth : 1);
}

int64_t depth_of(const Graph& graph, const Node& node) {
  if (node.op == Op::kMatMul) return foreseen(graph.shape(node.inputs[0]).back());
  return node.op.as<ops::Convolution>()
             ? element_count(graph.shape(node.inputs[weighted::kWeights]).from(2))
             : Size(0);
}

}  // namespace edgewise::magnitudes
