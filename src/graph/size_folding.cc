#include "graph/size_folding.h"

#include <cmath>

#include "ops/elementwise.h"
#include "ops/sizes.h"

namespace edgewise {
namespace {

bool is_short(const TensorType& type) {
  return !is_open(type.shape) && type.count() <= kMaxSizeList;
}

/// Whether a tensor of `dtype` holds `size` exactly. If so, it must at all sizes.
bool holds(DType dtype, Size size) {
  // Below this, the quotient of two floats is not rounded to a whole number either.
  constexpr int64_t kExactFloats = 1 << 23;
  if (dtype == DType::kInt64 || dtype == DType::kBool) return true;
  if (dtype == DType::kInt32) return size >= INT32_MIN && size <= INT32_MAX;
  return (dtype == DType::kFloat32 || dtype == DType::kFloat64) && size >= -kExactFloats &&
         size <= kExactFloats;
}

/// An operator that only moves elements moves their numbers alike.
std::optional<Sizes> moved(const Graph& graph, const Op& op, std::span<const ValueId> inputs) {
  Sizes all;
  std::vector<Tensor> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_index = i == 1 && !op.is(Op::kConcat, Op::kPad);
    const std::optional<Sizes> sizes = sizes_in(graph, inputs[i]);
    if (!sizes || (is_index && graph.constant(inputs[i]) == nullptr)) return std::nullopt;
    Ints numbers;
    for (const Size size : *sizes) {
      numbers.push_back(is_index ? size.typical() : std::ssize(all));
      all.push_back(size);
    }
    operands.push_back(Tensor::of_ints(graph.shape(inputs[i]), numbers));
  }
  Sizes result;
  for (const int64_t number : op.evaluate(operands)[0].ints()) result.push_back(all[number]);
  return result;
}

std::optional<Size> computed(const Op& op, std::span<const Size> x, bool are_floats, DType to) {
  const auto is_huge = [](Size size) {
    return size.typical() > kMaxElements || size.typical() < -kMaxElements;
  };
  const auto differ = [](Size a, Size b) { return flag_if_less(a, b) + flag_if_less(b, a); };
  if (op.activation()) return std::nullopt;
  if (op == Op::kMin) return min(x[0], x[1]);
  if (op == Op::kMax) return max(x[0], x[1]);
  if (op == Op::kWhere && !x[0].is_open()) return x[0] != 0 ? x[1] : x[2];
  if (op == Op::kCast && to != DType::kBool) return x[0];
  if (std::ranges::any_of(x, is_huge)) return std::nullopt;
  if (op == Op::kCast) return differ(x[0], 0);
  if (op == Op::kWhere) return x[0] * x[1] + (1 - x[0]) * x[2];
  if (op.is(Op::kFloor, Op::kCeil, Op::kRound)) return x[0];
  if (op == Op::kAdd) return x[0] + x[1];
  if (op == Op::kSub) return x[0] - x[1];
  if (op == Op::kMul) return x[0] * x[1];
  if (op == Op::kEqual) return 1 - differ(x[0], x[1]);
  if (op == Op::kLess) return flag_if_less(x[0], x[1]);
  if (op == Op::kLessOrEqual) return 1 - flag_if_less(x[1], x[0]);
  if (!op.is(Op::kDiv, Op::kMod, Op::kRem) || x[1] <= 0) return std::nullopt;
  if (op == Op::kDiv) return are_floats ? exact_quotient(x[0], x[1]) : x[0] / x[1];
  const Size rest = x[0] % x[1];
  return op == Op::kMod && x[0] < 0 ? (rest + x[1]) % x[1] : rest;
}

/// PyTorch writes a floor division, and a ceiling one, in floats.
std::optional<Sizes> rounded_quotients(const Graph& graph, const Op& op, ValueId x, DType to) {
  const Node* division = graph.producer(x, Op::kDiv);
  const bool truncates = op == Op::kCast && !is_float(to) && to != DType::kBool;
  if (division == nullptr || division->op.activation() ||
      !(truncates || op.is(Op::kFloor, Op::kCeil))) {
    return std::nullopt;
  }
  std::optional<Sizes> a = sizes_in(graph, division->inputs[0]);
  const std::optional<Sizes> b = sizes_in(graph, division->inputs[1]);
  for (size_t i = 0; a && b && i < a->size(); ++i) {
    if ((*a)[i] < 0 || (*b)[i] <= 0) return std::nullopt;
    (*a)[i] = op == Op::kCeil ? ceil_div((*a)[i], (*b)[i]) : (*a)[i] / (*b)[i];
  }
  return b ? a : std::nullopt;
}

std::optional<Sizes> reduced(const Op& op, const Sizes& x, size_t length) {
  if (length == 0 || !op.is(Op::kReduceProd, Op::kReduceSum, Op::kReduceMin, Op::kReduceMax)) {
    return std::nullopt;
  }
  const OpKind fold = op == Op::kReduceProd  ? Op::kMul
                      : op == Op::kReduceSum ? Op::kAdd
                      : op == Op::kReduceMin ? Op::kMin
                                             : Op::kMax;
  Sizes results;
  for (size_t i = 0; i < x.size(); ++i) {
    const std::optional<Size> next =
        i % length == 0 ? results.emplace_back(x[i])
                        : computed(fold, std::array{results.back(), x[i]}, false, DType::kInt64);
    if (!next) return std::nullopt;
    results.back() = *next;
  }
  return results;
}

std::optional<Sizes> unchecked(const Graph& graph, const Op& op, std::span<const ValueId> inputs,
                               const TensorType& result) {
  if (auto quotients = rounded_quotients(graph, op, inputs[0], result.dtype)) return quotients;
  if (const Tensor* x = graph.constant(inputs[0]);
      op == Op::kReduceSum && x != nullptr && x->shape()[1].is_open() && x->uniform_value() == 1) {
    return Sizes(result.count(), x->shape()[1]);
  }
  const auto is_list = [&](ValueId x) { return graph.producer(x, Op::kSizeList) != nullptr; };
  if (std::ranges::none_of(inputs, is_list)) return std::nullopt;
  if (op.has(kMoves)) return moved(graph, op, inputs);

  std::vector<Sizes> operands;
  for (const ValueId input : inputs) {
    std::optional<Sizes> sizes = sizes_in(graph, input);
    if (!sizes) return std::nullopt;
    operands.push_back(*std::move(sizes));
  }
  if (op.has(kRowwise)) return reduced(op, operands[0], graph.shape(inputs[0])[1]);
  if (!op.has(kElementwise)) return std::nullopt;
  Sizes results, x(operands.size());
  for (size_t i = 0; i < operands[0].size(); ++i) {
    for (size_t j = 0; j < x.size(); ++j) x[j] = operands[j][i];
    const auto y = computed(op, x, is_float(graph.type(inputs[0]).dtype), result.dtype);
    if (!y) return std::nullopt;
    results.push_back(*y);
  }
  return results;
}

}  // namespace

std::optional<Sizes> sizes_in(const Graph& graph, ValueId x) {
  if (const Node* list = graph.producer(x, Op::kSizeList))
    return list->op.get<ops::SizeList>().values;
  const Tensor* constant = graph.constant(x);
  if (constant == nullptr || !is_short(constant->type())) return std::nullopt;
  Sizes sizes;
  for (int64_t i = 0; i < constant->count(); ++i) {
    const int64_t whole = constant->get_int(i);
    const bool is_exact = static_cast<double>(whole) == constant->get(i);
    if (!is_exact || (is_float(constant->dtype()) && !holds(constant->dtype(), whole))) {
      return std::nullopt;
    }
    sizes.emplace_back(whole);
  }
  return sizes;
}

std::optional<Sizes> fold_sizes(const Graph& graph, const Op& op, std::span<const ValueId> inputs,
                                const TensorType& result) {
  if (graph.symbols == nullptr || inputs.empty() || !is_short(result)) return std::nullopt;
  std::optional<Sizes> sizes = unchecked(graph, op, inputs, result);
  const auto fits = [&](Size size) { return holds(result.dtype, size); };
  return sizes && std::ranges::all_of(*sizes, fits) ? sizes : std::nullopt;
}

}  // namespace edgewise
