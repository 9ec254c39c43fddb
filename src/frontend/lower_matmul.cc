// MatMul, Gemm and Einsum, which all become Linear or MatMul.
#include <cctype>

#include "frontend/common.h"

namespace edgewise::onnx {
namespace {

ValueId swap_last_axes(Builder& b, ValueId x) {
  Dims order = all_axes(b.type(x).rank());
  std::swap(order[order.size() - 2], order.back());
  return b.transpose(x, order);
}

bool is_weight_matrix(const Builder& b, ValueId x) {
  const Shape& shape = b.shape(x);
  return b.graph().constant(x) != nullptr && is_float(b.dtype(x)) && !is_open(shape) &&
         element_count(shape.before(shape.size() - 2)) == 1;
}

/// NumPy's matmul, for operands of two or more dimensions.
ValueId multiply_matrices(Builder& b, ValueId left, ValueId right) {
  const Shape &l = b.shape(left), &r = b.shape(right);
  const Size m = l[l.size() - 2], k = l.back(), n = r.back();
  if (!agree(r[r.size() - 2], k)) fail("cannot multiply {} by {}", to_string(l), to_string(r));
  if (is_weight_matrix(b, left) && b.graph().constant(right) == nullptr) {
    return swap_last_axes(b,
                          multiply_matrices(b, swap_last_axes(b, right), swap_last_axes(b, left)));
  }

  const Shape batch =
      broadcast_shapes(Shape(l.before(l.size() - 2)), Shape(r.before(r.size() - 2)));
  const Size count = element_count(batch);
  const auto batch_of = [&](Size rows, Size columns) {
    Shape shape = batch;
    shape.append(Shape{rows, columns});
    return shape;
  };
  ValueId y = 0;
  if (is_weight_matrix(b, right)) {
    y = b.add(Op::kLinear,
              {b.reshape(left, {count * m, k}), b.reshape(swap_last_axes(b, right), {1, n, k}),
               b.filled({b.dtype(left), {n}}, 0)});
  } else if (element_count(r.before(r.size() - 2)) == 1) {
    y = b.add(Op::kMatMul, {b.reshape(left, {1, count * m, k}), b.reshape(right, {1, k, n})});
  } else {
    y = b.add(Op::kMatMul, {b.reshape(b.broadcast(left, batch_of(m, k)), {count, m, k}),
                            b.reshape(b.broadcast(right, batch_of(k, n)), {count, k, n})});
  }
  return b.reshape(y, batch_of(m, n));
}

ValueId lower_matmul(const Context& c) { return matmul(c.b, c.input(0), c.input(1)); }

ValueId lower_gemm(const Context& c) {
  require(c.rank(0) == 2 && c.rank(1) == 2, "A and B must be matrices");
  const auto matrix = [&](size_t i, std::string_view transposed) {
    return c.flag(transposed) ? swap_last_axes(c.b, c.input(i)) : c.input(i);
  };
  const auto scaled = [&](ValueId x, std::string_view name) {
    const double factor = c.real(name, 1);
    return factor == 1 ? x : c.b.with_scalar(Op::kMul, x, factor);
  };
  const ValueId y =
      scaled(multiply_matrices(c.b, matrix(0, "transA"), matrix(1, "transB")), "alpha");
  if (!c.has(2) || c.real("beta", 1) == 0) return y;
  return c.b.add(Op::kAdd, {y, c.b.broadcast(scaled(c.input(2), "beta"), c.b.shape(y))});
}

ValueId lower_fused_gemm(const Context& c) {
  Attributes parameters;
  for (const auto& [name, value] : c.attributes().entries()) {
    if (name.starts_with("activation_")) parameters.set(name.substr(name.find('_') + 1), value);
  }
  return with_named_activation(c, lower_gemm(c), parameters);
}

ValueId lower_fused_matmul(const Context& c) {
  const auto operand = [&](size_t i, const std::string& name) {
    Dims order = all_axes(c.rank(i));
    if (order.size() < 2) return c.input(i);
    if (c.flag("transBatch" + name)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (c.flag("trans" + name)) std::swap(order[order.size() - 2], order.back());
    return c.b.transpose(c.input(i), order);
  };
  const ValueId left = operand(0, "A"), y = matmul(c.b, left, operand(1, "B"));
  const double alpha = c.real("alpha", 1);
  return alpha == 1 ? y : c.b.with_scalar(Op::kMul, y, alpha);
}

/// In an Einsum, one character for each axis. Axes under an ellipsis get characters below '0', so
/// that they sort before every letter.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels select(Labels labels, const std::function<bool(char)>& keep) {
  std::erase_if(labels, std::not_fn(keep));
  return labels;
}

Labels expand(std::string term, size_t ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const unsigned char c : term)
    require<InvalidModelError>(std::isalpha(c) != 0, "the equation is malformed");
  for (size_t i = 1; i <= ellipsis_rank && dots != std::string::npos; ++i) {
    term.insert(dots, 1, static_cast<char>('0' - i));
  }
  return term;
}

/// `labels` without repetitions.
Labels distinct(const Labels& labels) {
  Labels seen;
  for (const char label : labels) seen += has(seen, label) ? "" : Labels{label};
  return seen;
}

struct Term {
  ValueId value;
  Labels labels;
};

/// An Einstein summation, as views, sums and batched matmuls from left to right.
class Einsum {
 public:
  explicit Einsum(const Context& c) : b_(c.b) {
    std::string text(c.attributes().text("equation"));
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string left = text.substr(0, arrow) + ',';
    require<InvalidModelError>(std::ranges::count(left, ',') == std::ssize(c.inputs),
                               "the equation does not have one term for each input");
    Labels all;
    size_t widest_ellipsis = 0, start = 0;
    for (const ValueId operand : c.all_inputs()) {
      const std::string term = left.substr(start, left.find(',', start) - start);
      start += term.size() + 1;
      const size_t rank = b_.type(operand).rank();
      const size_t ellipsis_rank = rank - std::min(rank, expand(term, 0).size());
      widest_ellipsis = std::max(widest_ellipsis, ellipsis_rank);
      const Labels labels = expand(term, ellipsis_rank);
      require(labels.size() == rank, "term '{}' does not fit {} dimensions", term, rank);
      for (size_t axis = 0; axis < rank; ++axis) {
        Size& size = sizes_.try_emplace(labels[axis], 1).first->second;
        size = broadcast_shapes({size}, {b_.shape(operand)[axis]})[0];
      }
      terms_.push_back({operand, labels});
      all += labels;
    }
    Labels once = select(all, [&](char x) { return x >= '0' && std::ranges::count(all, x) == 1; });
    std::ranges::sort(once);
    output_ = expand(arrow == text.npos ? "..." + once : text.substr(arrow + 2), widest_ellipsis);
    require<InvalidModelError>(
        output_ == distinct(output_) && output_.find_first_not_of(all) == Labels::npos,
        "the output of the equation is malformed");
  }

  ValueId lower() const {
    Term result = terms_[0];
    for (size_t i = 1; i < terms_.size(); ++i) {
      Labels needed = output_;
      for (size_t later = i + 1; later < terms_.size(); ++later) needed += terms_[later].labels;
      result = contract(result, terms_[i], needed);
    }
    return arrange(result, output_);
  }

 private:
  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }
  Size count(const Labels& labels) const { return element_count(shape_of(labels)); }

  /// The term with exactly the axes `wanted`: diagonals are taken and other axes summed.
  ValueId arrange(const Term& term, const Labels& wanted) const {
    const Labels order = distinct(wanted + term.labels);
    const Shape& from = b_.shape(term.value);
    const Shape from_strides = row_major_strides(from);
    Shape strides(order.size(), 0);
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] != 1) strides[order.find(term.labels[axis])] += from_strides[axis];
    }
    ValueId x = b_.view(term.value, shape_of(order), Layout::strided(shape_of(order), strides));
    if (count(order) != count(wanted)) {
      x = reduce(b_, Op::kReduceSum, x, axes_from(wanted.size(), order.size()));
    }
    return b_.reshape(x, shape_of(wanted));
  }

  Term contract(const Term& left, const Term& right, const Labels& needed) const {
    const auto with_role = [&](bool in_left, bool in_right, bool kept) {
      return select(distinct(left.labels + right.labels), [&](char label) {
        return has(left.labels, label) == in_left && has(right.labels, label) == in_right &&
               has(needed, label) == kept;
      });
    };
    const Labels batch = with_role(true, true, true), summed = with_role(true, true, false);
    const Labels rows = with_role(true, false, true), columns = with_role(false, true, true);
    const auto matrices = [&](const Term& term, const Labels& m, const Labels& n) {
      return b_.reshape(arrange(term, batch + m + n), {count(batch), count(m), count(n)});
    };
    const ValueId second = matrices(right, summed, columns), first = matrices(left, rows, summed);
    const Labels labels = batch + rows + columns;
    return {b_.reshape(matmul(b_, first, second), shape_of(labels)), labels};
  }

  Builder& b_;
  std::vector<Term> terms_;
  Labels output_;
  std::map<char, Size> sizes_;
};

ValueId lower_einsum(const Context& c) { return Einsum(c).lower(); }

}  // namespace

ValueId matmul(Builder& b, ValueId left, ValueId right) {
  const Shape &l = b.shape(left), &r = b.shape(right);
  require(!l.empty() && !r.empty(), "it cannot multiply scalars");
  const bool row = l.size() == 1, column = r.size() == 1;
  if (column) right = b.reshape(right, {r[0], 1});
  const ValueId y = multiply_matrices(b, row ? b.reshape(left, {1, l[0]}) : left, right);
  Shape shape = b.shape(y);
  if (row) shape.erase(shape.size() - 2);
  if (column) shape.pop_back();
  return b.reshape(y, shape);
}

Lowerings matmul_lowerings() {
  return {
      {"Einsum", lower_einsum, kAnyCount, "equation"},
      {"Gemm", lower_gemm, 3, "alpha beta transA transB"},
      {"MatMul", lower_matmul, 2},
      {"com.microsoft.FusedGemm", lower_fused_gemm, 3,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
      {"com.microsoft.FusedMatMul", lower_fused_matmul, 2,
       "alpha transA transB transBatchA transBatchB"},
  };
}

}  // namespace edgewise::onnx
