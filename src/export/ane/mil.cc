#include "export/ane/mil.h"

#include <limits>

#include "base/moves.h"
#include "graph/builder.h"

namespace edgewise::ane {
namespace {

std::string type_name(DType dtype) {
  if (dtype == DType::kFloat16) return "fp16";
  return std::string(dtype == DType::kFloat32 ? "fp32" : name_of(dtype));
}

/// The same move of a tensor of shape `from`, but for the places of the axes that have one element.
/// Last, such an axis would be padded to 32.
Move with_long_last_axis(Move move, const Shape& from) {
  if (move.kind != Move::Kind::kTranspose || move.shape.back() > 1) return move;
  std::ranges::stable_partition(move.order, [&](int64_t axis) { return from[axis] == 1; });
  move.shape = permuted(from, move.order);
  return move;
}

}  // namespace

std::string_view mil_name(OpKind kind) {
  using enum OpKind;
  // clang-format off
  static const std::map<OpKind, std::string_view> names = {
      {kAbs, "abs"}, {kAcos, "acos"}, {kAsin, "asin"}, {kAtan, "atan"}, {kAtanh, "atanh"},
      {kCeil, "ceil"}, {kCos, "cos"}, {kCosh, "cosh"}, {kErf, "erf"}, {kExp, "exp"},
      {kFloor, "floor"}, {kSigmoid, "sigmoid"}, {kSign, "sign"}, {kSin, "sin"}, {kSinh, "sinh"},
      {kSoftsign, "softsign"}, {kSqrt, "sqrt"}, {kTan, "tan"}, {kTanh, "tanh"},
      {kAdd, "add"}, {kSub, "sub"}, {kMul, "mul"}, {kDiv, "real_div"}, {kPow, "pow"},
      {kMax, "maximum"}, {kMin, "minimum"},
      {kEqual, "equal"}, {kLess, "less"}, {kLessOrEqual, "less_equal"},
      {kReduceMax, "reduce_max"}, {kReduceMean, "reduce_mean"}, {kReduceMin, "reduce_min"},
      {kReduceProd, "reduce_prod"}, {kReduceSum, "reduce_sum"},
      {kArgMax, "reduce_argmax"}, {kArgMin, "reduce_argmin"},
      {kConv, "conv"}, {kConvTranspose, "conv_transpose"}};
  // clang-format on
  require<UnsupportedError>(names.contains(kind), "Core ML has no {}", name_of(kind));
  return names.at(kind);
}

DType held_type(DType dtype) {
  return is_float(dtype) || size_of(dtype) == 1 ? DType::kFloat16 : DType::kInt32;
}

Var Mil::constant(const Tensor& tensor) {
  return program_.add_variable({actual(held_type(tensor.dtype())), tensor.shape()}, tensor);
}

Var Mil::scalar(DType dtype, double value) {
  return program_.add_variable({actual(dtype), {}}, Tensor::filled({DType::kFloat64, {}}, value));
}

Var Mil::append(std::string_view op, std::vector<coreml::Operand> operands, Settings settings,
                const TensorType& result) {
  require<UnsupportedError>(result.rank() <= coreml::kMaxProgramRank,
                            "Core ML has no tensors of {} dimensions", result.rank());
  const Var y = program_.add_variable(result);
  producers_[y] = program_.operations.size();
  program_.operations.push_back({op, std::move(operands), std::move(settings), y, source_});
  return y;
}

Var Mil::add(std::string_view op, std::vector<coreml::Operand> operands, Settings settings,
             const TensorType& result) {
  const auto [entry, is_new] = results_.try_emplace({op, operands, settings, actual(result.dtype)});
  if (is_new) {
    entry->second =
        append(op, std::move(operands), std::move(settings), {actual(result.dtype), result.shape});
  }
  return entry->second;
}

Var Mil::output(Var x, DType dtype) {
  if (this->dtype(x) == dtype) return append("identity", {{"x", x}}, {}, type(x));
  return append("cast", {{"x", x}}, {{"dtype", type_name(dtype)}}, {dtype, shape(x)});
}

std::optional<Var> Mil::operand_of(Var x, std::string_view op) const {
  const auto found = producers_.find(x);
  if (found == producers_.end() || program_.operations[found->second].type != op) {
    return std::nullopt;
  }
  return program_.operations[found->second].operands[0].var;
}

Var Mil::unary(std::string_view op, Var x, Settings settings) {
  return add(op, {{"x", x}}, std::move(settings), type(x));
}

Var Mil::binary(std::string_view op, Var x, Var y) {
  return add(op, {{"x", x}, {"y", y}}, {}, {dtype(x), broadcast_shapes(shape(x), shape(y))});
}

Var Mil::with_scalar(std::string_view op, Var x, double y) {
  return binary(op, x, scalar(dtype(x), y));
}

Var Mil::compare(std::string_view op, Var x, Var y) {
  return add(op, {{"x", x}, {"y", y}}, {}, {DType::kBool, broadcast_shapes(shape(x), shape(y))});
}

Var Mil::select(Var condition, Var a, Var b) {
  // Apple's shape rule looks at the two choices alone.
  const Shape choices = broadcast_shapes(shape(a), shape(b));
  const Shape all = broadcast_shapes(shape(condition), choices);
  if (all != choices) a = view(a, all, Layout::broadcast(shape(a), all));
  return add("select", {{"cond", cast(condition, DType::kBool)}, {"a", a}, {"b", b}}, {},
             {dtype(a), all});
}

Var Mil::cast(Var x, DType to) {
  to = actual(to);
  if (dtype(x) == to) return x;
  if (known(x)) return program_.add_variable({to, shape(x)}, known(x));
  const std::optional<Var> before = operand_of(x, "cast");
  if (before && dtype(*before) == DType::kBool) return cast(*before, to);
  return add("cast", {{"x", x}}, {{"dtype", type_name(to)}}, {to, shape(x)});
}

Var Mil::map_constant(Var x, const std::function<double(double)>& function) {
  const Tensor copy = known(x)->copy();
  const TensorRef values = copy.ref();
  for (int64_t i = 0, n = copy.count(); i < n; ++i) values.set(i, function(values.get(i)));
  return program_.add_variable(type(x), copy);
}

Var Mil::saturate(Var x) {
  if (dtype(x) != DType::kFloat32) return x;
  if (known(x)) {
    return map_constant(x, [](double value) {
      return std::isfinite(value) ? std::clamp(value, -kLargestHalf, kLargestHalf) : value;
    });
  }
  const Var is_finite =
      compare("less_equal", unary("abs", x), scalar(dtype(x), std::numeric_limits<float>::max()));
  return select(is_finite, clip(x, -kLargestHalf, kLargestHalf), x);
}

/// MIL does not say where its round takes 1.5 or 2.5. Half of a tie is no tie, and rounds to half
/// of the even neighbour.
Var Mil::round_to_even(Var x) {
  const Var nearest = unary("round", x);
  const Var is_tie =
      compare("equal", unary("abs", binary("sub", x, nearest)), scalar(dtype(x), 0.5));
  return select(is_tie, with_scalar("mul", unary("round", with_scalar("mul", x, 0.5)), 2), nearest);
}

Var Mil::clip(Var x, double low, double high) {
  double limit = INT32_MAX;
  if (is_float(dtype(x)))
    limit = dtype(x) == DType::kFloat16 ? kLargestHalf : std::numeric_limits<float>::max();
  const bool has_low = low > -limit, has_high = high < limit;
  if (is_float(dtype(x))) {
    if (low == 0 && (!has_high || high == 6)) return unary(has_high ? "relu6" : "relu", x);
    if (has_low && has_high && low < high)
      return unary("clip", x, {{"alpha", low}, {"beta", high}});
  }
  if (has_low) x = with_scalar("maximum", x, low);
  return has_high ? with_scalar("minimum", x, high) : x;
}

Var Mil::activate(Var x, const Activation& activation) {
  const auto& [op, alpha, beta] = activation;
  const auto scaled = [&](Var y, double by) { return by == 1 ? y : with_scalar("mul", y, by); };
  if (!activation) return x;
  if (op == Op::kClip) return clip(x, alpha, beta);
  if (op == Op::kElu) return scaled(unary("elu", x, {{"alpha", alpha}}), beta);
  if (op == Op::kGelu) return unary("gelu", x, {{"mode", "EXACT"}});
  if (op == Op::kGeluTanh) return unary("gelu", x, {{"mode", "TANH_APPROXIMATION"}});
  if (op == Op::kHardSigmoid) return unary("sigmoid_hard", x, {{"alpha", alpha}, {"beta", beta}});
  if (op == Op::kHardSwish) return binary("mul", x, activate(x, {Op::kHardSigmoid, alpha, beta}));
  if (op == Op::kLeakyRelu) return unary("leaky_relu", x, {{"alpha", alpha}});
  if (op == Op::kLog) return unary("log", x, {{"epsilon", 0.0}});
  if (op == Op::kMish) return binary("mul", x, unary("tanh", activate(x, {Op::kSoftplus})));
  if (op == Op::kReciprocal) return unary("inverse", x, {{"epsilon", 0.0}});
  if (op == Op::kRound) return round_to_even(x);
  if (op == Op::kSoftplus) {
    // MIL's own is log(1 + exp(x)), so it is safe only below zero.
    return binary("add", unary("relu", x), unary("softplus", scaled(unary("abs", x), -1)));
  }
  if (op == Op::kSilu) {
    return alpha == 1 ? unary("silu", x) : binary("mul", x, unary("sigmoid", scaled(x, alpha)));
  }
  return unary(mil_name(op), x);
}

Var Mil::reduce(std::string_view op, Var x, const Ints& axes) {
  TensorType result = type(x);
  for (const int64_t axis : axes) result.shape[axis] = 1;
  return add(op, {{"x", x}}, {{"axes", axes}, {"keep_dims", true}}, result);
}

Var Mil::matmul(Var x, Var y, bool transpose_x, bool transpose_y) {
  const Shape a = shape(x), b = shape(y);
  Shape result = broadcast_shapes(Shape(a.before(a.size() - 2)), Shape(b.before(b.size() - 2)));
  result.push_back(a[a.size() - (transpose_x ? 1 : 2)]);
  result.push_back(b[b.size() - (transpose_y ? 2 : 1)]);
  return add("matmul", {{"x", x}, {"y", y}},
             {{"transpose_x", transpose_x}, {"transpose_y", transpose_y}}, {dtype(x), result});
}

Var Mil::reshape(Var x, const Shape& to) {
  if (shape(x) == to) return x;
  if (known(x)) return view(x, to, Layout::identity(element_count(to)));
  if (const std::optional<Var> before = operand_of(x, "reshape")) return reshape(*before, to);
  return add("reshape", {{"x", x}}, {{"shape", to_ints(to)}}, {dtype(x), to});
}

Var Mil::slice(Var x, size_t axis, int64_t start, int64_t size) {
  Shape to = shape(x);
  to[axis] = size;
  return view(x, to, Layout::slice(shape(x), axis, start, size));
}

Var Mil::strided_slice(Var x, const Shape& to, const Dims& starts, const Dims& steps) {
  const Shape from = shape(x);
  const std::vector<bool> none(to.size());
  std::vector<bool> to_the_start = none;
  Ints ends;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int64_t end = starts[axis] + to[axis] * steps[axis];
    to_the_start[axis] = end < 0;
    ends.push_back(std::clamp<int64_t>(end, 0, from[axis]));
  }
  return add("slice_by_index", {{"x", x}},
             {{"begin", to_ints(starts)},
              {"end", ends},
              {"stride", to_ints(steps)},
              {"begin_mask", none},
              {"end_mask", to_the_start},
              {"squeeze_mask", none}},
             {dtype(x), to});
}

Var Mil::expand(Var x, const Shape& to) {
  if (shape(x) == to) return x;
  Ints repeats = to_ints(to);
  for (size_t axis = 0; axis < to.size(); ++axis) repeats[axis] /= shape(x)[axis];
  x = cast(x, held_type(dtype(x)));
  return add("tile", {{"x", x}}, {{"reps", repeats}}, {dtype(x), to});
}

std::optional<Var> Mil::upsample(Var x, const Shape& to, const Layout& view) {
  const Shape from = shape(x);
  if (!is_float(dtype(x)) || from.size() != 4 || to.size() != 4 || !view.repeats()) {
    return std::nullopt;
  }
  const int64_t down = to[2] / from[2], across = to[3] / from[3];
  const Layout repeated(
      {{from[0] * from[1] * from[2], from[3]}, {down, 0}, {from[3], 1}, {across, 0}});
  if (to != Shape{from[0], from[1], from[2] * down, from[3] * across} || view != repeated) {
    return std::nullopt;
  }
  return add("upsample_nearest_neighbor", {{"x", x}},
             {{"scale_factor_height", down}, {"scale_factor_width", across}}, {dtype(x), to});
}

Var Mil::view(Var x, const Shape& to, const Layout& view) {
  if (const std::optional<Tensor> tensor = known(x)) {
    return program_.add_variable({dtype(x), to}, tensor->view(to, view));
  }
  if (const std::optional<Var> enlarged = upsample(x, to, view)) return *enlarged;
  const auto moves = view_as_moves(shape(x), view, to, coreml::kMaxProgramRank);
  if (!moves) {
    Ints indices(view.count());
    for (int64_t i = 0; i < view.count(); ++i) indices[i] = view.at(i);
    const Var listed = constant(Tensor::of_ints({view.count()}, indices));
    return reshape(gather(reshape(x, {type(x).count()}), listed, 0), to);
  }
  for (size_t i = 0; i < moves->size(); ++i) {
    const bool is_reshaped = i + 1 < moves->size() && (*moves)[i + 1].kind == Move::Kind::kReshape;
    const Move move = is_reshaped ? with_long_last_axis((*moves)[i], shape(x)) : (*moves)[i];
    switch (move.kind) {
      case Move::Kind::kReshape:
        x = reshape(x, move.shape);
        break;
      case Move::Kind::kTranspose:
        x = add("transpose", {{"x", x}}, {{"perm", to_ints(move.order)}}, {dtype(x), move.shape});
        break;
      case Move::Kind::kSlice:
        x = strided_slice(x, move.shape, move.starts, move.steps);
        break;
      case Move::Kind::kExpand:
        x = expand(x, move.shape);
        break;
    }
  }
  return x;
}

Var Mil::concat(std::span<const Var> parts, size_t axis) {
  if (parts.size() == 1) return parts[0];
  TensorType result = type(parts[0]);
  result.shape[axis] = 0;
  std::vector<coreml::Operand> operands;
  operands.reserve(parts.size());
  for (const Var part : parts) {
    operands.push_back({"values", part});
    result.shape[axis] += shape(part)[axis];
  }
  return add("concat", operands, {{"axis", static_cast<int64_t>(axis)}, {"interleave", false}},
             result);
}

Var Mil::gather(Var x, Var indices, size_t axis) {
  TensorType result = type(x);
  result.shape[axis] = type(indices).count();
  return add("gather", {{"x", x}, {"indices", indices}},
             {{"axis", static_cast<int64_t>(axis)}, {"batch_dims", 0}, {"validate_indices", false}},
             result);
}

Var Mil::pad(Var x, const Ints& pads, double value) {
  TensorType result = type(x);
  for (size_t i = 0; i < pads.size(); ++i) result.shape[i / 2] += pads[i];
  if (result == type(x)) return x;
  return add("pad", {{"x", x}}, {{"pad", pads}, {"mode", "constant"}, {"constant_val", value}},
             result);
}

}  // namespace edgewise::ane
