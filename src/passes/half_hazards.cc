// A value that leaves the range of float16 does harm only through what reads it. So the search goes
// from the outputs to the inputs, and each operation says which of its operands it needs in
// float32.
#include "passes/half_hazards.h"

#include "ops/matmul.h"
#include "ops/quantized.h"
#include "ops/rows.h"
#include "passes/magnitudes.h"

namespace edgewise {
namespace magnitudes {
namespace {

using enum HalfHazard;

/// Float16 has every integer up to here.
constexpr double kLargestExactHalf = 2048;

/// An offset up to this, such as the mean of an image, is no larger than what it is added to.
constexpr double kLargestPixel = 256;

/// The root mean square of an input up to which attention on its projections must fit.
constexpr double kAttendedInput = 64;

bool overflows_half(double size) { return size > kLargestHalf; }
bool vanishes_in_half(double size) { return size > 0 && size < kSmallestNormalHalf; }

/// What the readers of a value need of it.
struct Demand {
  bool is_mask = false;
  /// kLargeMask, kLargeResult or kTooLarge, if they need its large elements.
  HalfHazard large = kNone;
  bool small = false;
  bool digits = false;
  /// They scale it down, which says that it may be far larger than its estimate.
  bool room = false;

  HalfHazard hazard() const {
    return std::max(
        {large, digits ? kTooCoarse : kNone, small ? kTooSmall : kNone, room ? kTooLarge : kNone});
  }
};

class HazardFinder {
 public:
  explicit HazardFinder(const Graph& graph)
      : graph_(graph),
        estimate_(estimate(graph)),
        demands_(estimate_.ranges.size()),
        hazards_(graph.nodes.size()) {}

  std::vector<HalfHazard> find() && {
    for (const Port& port : graph_.outputs) {
      if (!holds_floats(port.value)) continue;
      const Range& y = estimate_.ranges[port.value];
      if (std::ranges::any_of(y.sizes, overflows_half)) demands_[port.value].large = kLargeResult;
      demands_[port.value].small = vanishes_in_half(y.sizes[kUsual]);
    }
    for (size_t i = estimate_.operations.size(); i-- > 0;) visit(estimate_.operations[i]);
    return std::move(hazards_);
  }

 private:
  /// An operation, and one of its operands.
  struct Use {
    const Node& node;
    const Op& op;
    size_t index;
    const Range& x;
    /// The other operand of two, or else `x`.
    const Range& other;
    const Range& y;
    const Demand& wanted;

    bool is_matmul() const { return op.as<ops::Convolution>() || op == Op::kMatMul; }
    bool is_mask() const {
      return op == Op::kAttention ? index == attention::kMask : wanted.is_mask && !is_matmul();
    }
  };

  bool holds_floats(size_t value) const {
    return value >= graph_.values.size() || is_float(graph_.values[value].type.dtype);
  }

  /// A matmul or a convolution whose results are sums of many terms.
  bool is_layer(const Node& node) const {
    constexpr int64_t kFewTerms = 8;
    return node.op == Op::kAttention || depth_of(graph_, node) > kFewTerms;
  }

  void visit(const Operation& operation) {
    const Node& node = graph_.nodes[operation.id];
    Demand wanted = demands_[operation.result];
    // More digits in a layer's result would be noise, unless it saturates or has a large offset.
    if (is_layer(node) && !operation.op.is(Op::kSigmoid, Op::kTanh) &&
        estimate_.ranges[operation.result].sizes[kUsual] <= kLargestPixel) {
      wanted.digits = false;
    }
    HalfHazard& hazard = hazards_[operation.id];
    hazard = std::max({hazard, wanted.hazard(), within(node, operation)});

    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      const size_t x = operation.inputs[i];
      if (!holds_floats(x)) continue;
      const std::vector<Range>& ranges = estimate_.ranges;
      const size_t other = operation.inputs.size() == 2 ? operation.inputs[1 - i] : x;
      const Use use{node,  operation.op, i, ranges[x], ranges[other], ranges[operation.result],
                    wanted};
      const Demand own{use.is_mask(), needs_large(use), needs_small(use), needs_digits(use),
                       needs_room(use)};
      hazard = std::max(hazard, own.hazard());
      Demand& all = demands_[x];
      all = {all.is_mask || own.is_mask, std::max(all.large, own.large), all.small || own.small,
             all.digits || own.digits, all.room || own.room};
    }
  }

  /// Of what a primitive computes on the way to its result.
  HalfHazard within(const Node& node, const Operation& operation) const {
    const Op& op = operation.op;
    if (op == Op::kLogSoftmax && graph_.shape(node.inputs[0]).back() > kLargestHalf)
      return kTooLarge;
    if (op == Op::kAttention && scores_overflow(node)) return kTooLarge;
    if (op == Op::kLayerNorm) {
      // Its epsilon would have to grow, which shows unless the variance is far larger.
      const double quiet = estimate_.ranges[operation.inputs[0]].sizes[kQuiet];
      if (node.op.get<ops::LayerNorm>().epsilon < 2 * kSmallestHalf && quiet < 0x1p-6)
        return kTooSmall;
    }
    if (op.is(Op::kQuantize, Op::kDequantize)) {
      const DType stored =
          graph_.type(op == Op::kQuantize ? node.outputs[0] : node.inputs[0]).dtype;
      const Affine& affine =
          op == Op::kQuantize ? op.get<ops::Quantize>().affine : op.get<ops::Dequantize>().affine;
      if (size_of(stored) == 1 && vanishes_in_half(affine.scale)) return kTooSmall;
    }
    return kNone;
  }

  /// Training keeps the scores in range deep in a network. Near its inputs, they grow as the square
  /// of those, and most where a query is parallel to a key.
  bool scores_overflow(const Node& node) const {
    constexpr int kEmbeddingAndProjection = 2;
    const Range& queries = estimate_.ranges[node.inputs[attention::kQueries]];
    const Range& keys = estimate_.ranges[node.inputs[attention::kKeys]];
    const double loud = queries.sizes[kLoud] * keys.sizes[kLoud];
    if (loud >= kLoudInput * kLoudInput) return true;
    const auto depth = static_cast<double>(graph_.shape(node.inputs[attention::kKeys]).back());
    return std::min(queries.layers, keys.layers) <= kEmbeddingAndProjection &&
           overflows_half(loud * std::pow(kAttendedInput / kProvedInput, 2) * depth *
                          std::abs(node.op.get<ops::Attention>().scale));
  }

  static HalfHazard needs_large(const Use& use) {
    HalfHazard need = kNone;
    for (const Level k : kLevels) {
      if (overflows_half(use.x.sizes[k])) need = std::max(need, harm_of_overflow(use, k));
    }
    return need;
  }

  static HalfHazard harm_of_overflow(const Use& use, Level k) {
    const double x = use.x.sizes[k], y = use.y.sizes[k];
    if (use.is_mask())
      return std::max(kLargeMask, use.op == Op::kAttention ? kNone : use.wanted.large);
    if (use.x.is_constant() || use.is_matmul()) return kTooLarge;
    const bool meets_large = &use.other != &use.x && overflows_half(use.other.sizes[k]);
    if (!overflows_half(y)) {
      const bool clips = use.op.has(kCompares) ||
                         use.op.is(Op::kClip, Op::kErf, Op::kHardSigmoid, Op::kMax, Op::kMin,
                                   Op::kSigmoid, Op::kSign, Op::kTanh) ||
                         (use.op == Op::kCast && use.y.bound() <= 1);
      return clips && !meets_large ? kLargeResult : kTooLarge;
    }
    const bool hides =
        meets_large || y < x || use.op.as<ops::Reduce>() || use.op == Op::kAveragePool;
    return use.wanted.large == kLargeResult && hides ? kTooLarge : use.wanted.large;
  }

  static bool needs_small(const Use& use) {
    // A threshold matters, and so does all that may be near it.
    if (use.op.has(kCompares)) {
      const auto is_tiny = [](const Range& x) { return vanishes_in_half(x.sizes[kQuiet]); };
      return is_tiny(use.other) && (vanishes_in_half(use.x.sizes[kSilent]) || is_tiny(use.x));
    }
    return std::ranges::any_of(kLevels, [&](Level k) {
      return vanishes_in_half(use.x.sizes[k]) &&
             (magnifies(use, k) || (use.wanted.small && vanishes_in_half(use.y.sizes[k])));
    });
  }

  static bool magnifies(const Use& use, Level k) {
    const Op& op = use.op;
    if (op.is(Op::kLog, Op::kReciprocal) || (op == Op::kDiv && use.index == 1) ||
        (op == Op::kPow && use.index == 0 && use.other.low < 0)) {
      return true;
    }
    const double y = use.y.sizes[k], factor = y / use.x.sizes[k];
    const bool scales = op.is(Op::kDiv, Op::kMul, Op::kPow, Op::kSqrt);
    // Among the smallest elements, an error counts only if it shows beside the usual results.
    if (k == kSilent) return scales && factor > 0x1p12 * std::min(use.y.sizes[kUsual], 1.0);
    if (k == kLoud && use.x.is_constant() && y < 0x1p-4) return false;
    return (scales || use.is_matmul() || op.is(Op::kCast, Op::kLayerNorm, Op::kSign)) &&
           !vanishes_in_half(y) && factor >= 32;
  }

  bool needs_digits(const Use& use) const {
    const Op& op = use.op;
    if (use.wanted.digits) return !is_layer(use.node);
    const double loud = use.x.sizes[kLoud];
    if (op.is(Op::kCos, Op::kSin, Op::kTan)) return loud > 8;
    if (op.is(Op::kAtanh, Op::kCeil, Op::kFloor, Op::kMod, Op::kRem, Op::kRound)) return true;
    if (op == Op::kCast) return !holds_floats(use.node.outputs[0]) && use.y.bound() > 1;
    if ((!op.is(Op::kAdd, Op::kSub) && !op.has(kCompares)) || use.is_mask() || is_layer(use.node)) {
      return false;
    }
    // What a rounding leaves over.
    if (use.x.is_rounded != use.other.is_rounded && !use.x.is_constant() &&
        !use.other.is_constant())
      return true;
    const double least_offset = use.x.layers > 0 ? kLargestExactHalf : kLargestPixel;
    // A large offset, or a difference that is wanted where it nearly cancels.
    return (use.other.is_constant() && use.other.sizes[kLoud] > least_offset) ||
           (use.wanted.small && vanishes_in_half(use.y.sizes[kSilent]) &&
            use.other.sizes[kSilent] >= kSmallestNormalHalf);
  }

  bool needs_room(const Use& use) const {
    if (use.x.is_constant() || use.x.bound() <= kLargestHalf) return false;
    if (use.wanted.room) return !is_layer(use.node);
    // An input may use all of float16, so what has only grown from one must not need to shrink.
    const double loud = use.x.sizes[kLoud];
    if (use.x.layers == 0 && loud > 1.25 * kLoudInput && use.y.sizes[kLoud] < loud &&
        use.op.is(Op::kDiv, Op::kLog, Op::kMul, Op::kSqrt) && !use.is_mask()) {
      return true;
    }
    // A model compresses an input because that spans many orders of magnitude.
    const bool is_raw = use.x.layers == 0 && loud >= kLoudInput;
    const bool is_root =
        use.op == Op::kSqrt || (use.op == Op::kPow && use.index == 0 && use.other.high < 1);
    if (is_root ? is_raw : use.x.layers == 0 && use.op.is(Op::kAcosh, Op::kAsinh, Op::kLog)) {
      return true;
    }
    // Each feature of an input has its own unit. After a layer, one tiny factor is a dead channel.
    constexpr double kTelling = 0x1p12;
    if (!use.other.is_constant()) return false;
    const double largest = use.other.sizes[kLoud], smallest = use.other.sizes[kSilent];
    if (use.op == Op::kMul) return largest > 0 && (is_raw ? smallest : largest) < 1 / kTelling;
    return use.op == Op::kDiv && use.index == 0 && (is_raw ? largest : smallest) > kTelling;
  }

  const Graph& graph_;
  Estimate estimate_;
  std::vector<Demand> demands_;  ///< For each range.
  std::vector<HalfHazard> hazards_;
};

}  // namespace
}  // namespace magnitudes

std::vector<HalfHazard> find_half_hazards(const Graph& graph) {
  return magnitudes::HazardFinder(graph).find();
}

std::string_view describe(HalfHazard hazard) {
  using enum HalfHazard;
  switch (hazard) {
    case kNone:
      return "its values fit 16-bit floats";
    case kLargeMask:
      return "an attention mask may be too large for 16-bit floats";
    case kTooCoarse:
      return "it needs more digits than 16-bit floats have";
    case kTooSmall:
      return "its values may be too small for 16-bit floats";
    case kLargeResult:
    case kTooLarge:
      break;
  }
  return "its values may be too large for 16-bit floats";
}

}  // namespace edgewise
