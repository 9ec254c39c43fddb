#include "frontend/einsum.h"

#include <cctype>
#include <map>

#include "frontend/lowering.h"

namespace edgewise::onnx {
namespace {

/// One character for each axis. Axes under an ellipsis get characters below '0', so that they sort
/// before every letter.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <typename Predicate>
Labels select(Labels labels, const Predicate& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

Labels expand(std::string term, size_t ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const unsigned char c : term) require(std::isalpha(c) != 0, "the equation is malformed");
  for (size_t i = 1; i <= ellipsis_rank && dots != std::string::npos; ++i) {
    term.insert(dots, 1, static_cast<char>('0' - i));
  }
  return term;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Equation parse(std::string text, const Builder& b, std::span<const ValueId> operands) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow) + ',';
  require(std::ranges::count(left, ',') == std::ssize(operands),
          "the equation does not have one term for each input");
  Equation equation;
  Labels all;
  size_t widest_ellipsis = 0, start = 0;
  for (const ValueId operand : operands) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const size_t rank = b.type(operand).rank();
    const size_t ellipsis_rank = rank - std::min(rank, expand(term, 0).size());
    widest_ellipsis = std::max(widest_ellipsis, ellipsis_rank);
    all += equation.inputs.emplace_back(expand(term, ellipsis_rank));
    require(equation.inputs.back().size() == rank, "term '{}' does not fit {} dimensions", term,
            rank);
  }
  if (arrow != std::string::npos) {
    equation.output = expand(text.substr(arrow + 2), widest_ellipsis);
  } else {
    Labels once = select(all, [&](char c) { return c >= '0' && std::ranges::count(all, c) == 1; });
    std::ranges::sort(once);
    equation.output = expand("..." + once, widest_ellipsis);
  }
  for (const char label : equation.output) {
    require(has(all, label) && std::ranges::count(equation.output, label) == 1,
            "the output of the equation is malformed");
  }
  return equation;
}

struct Term {
  ValueId value;
  Labels labels;
};

class Summation {
 public:
  Summation(Builder& b, MatrixProduct multiply) : b_(b), multiply_(multiply) {}

  ValueId run(const Equation& equation, std::span<const ValueId> operands) {
    for (size_t i = 0; i < operands.size(); ++i) record_sizes({operands[i], equation.inputs[i]});
    Term result{operands[0], equation.inputs[0]};
    for (size_t i = 1; i < operands.size(); ++i) {
      Labels needed = equation.output;
      for (size_t later = i + 1; later < operands.size(); ++later) needed += equation.inputs[later];
      result = contract(result, {operands[i], equation.inputs[i]}, needed);
    }
    return arrange(result, equation.output);
  }

 private:
  void record_sizes(const Term& term) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      int64_t& size = sizes_.try_emplace(term.labels[axis], 1).first->second;
      size = broadcast_shapes({size}, {b_.shape(term.value)[axis]})[0];
    }
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }
  int64_t count(const Labels& labels) const { return element_count(shape_of(labels)); }

  /// The term with exactly the axes `wanted`: diagonals are taken and other axes summed.
  ValueId arrange(const Term& term, const Labels& wanted) {
    Labels order = wanted;
    for (const char label : term.labels) {
      if (!has(order, label)) order += label;
    }
    const Shape& from = b_.shape(term.value);
    const Dims from_strides = row_major_strides(from);
    Dims strides(order.size(), 0);
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] > 1) strides[order.find(term.labels[axis])] += from_strides[axis];
    }
    ValueId x = b_.view(term.value, shape_of(order), Layout::strided(shape_of(order), strides));
    if (count(order) != count(wanted)) {
      x = reduce(b_, Op::kReduceSum, x, Dims(all_axes(order.size()).from(wanted.size())));
    }
    return b_.reshape(x, shape_of(wanted));
  }

  Term contract(const Term& left, const Term& right, const Labels& needed) {
    Labels all;
    for (const char label : left.labels + right.labels) {
      if (!has(all, label)) all += label;
    }
    const auto with_role = [&](bool in_left, bool in_right, bool kept) {
      return select(all, [&](char label) {
        return has(left.labels, label) == in_left && has(right.labels, label) == in_right &&
               has(needed, label) == kept;
      });
    };
    const Labels batch = with_role(true, true, true), summed = with_role(true, true, false);
    const Labels rows = with_role(true, false, true), columns = with_role(false, true, true);
    const ValueId product = multiply_(b_,
                                      b_.reshape(arrange(left, batch + rows + summed),
                                                 {count(batch), count(rows), count(summed)}),
                                      b_.reshape(arrange(right, batch + summed + columns),
                                                 {count(batch), count(summed), count(columns)}));
    const Labels labels = batch + rows + columns;
    return {b_.reshape(product, shape_of(labels)), labels};
  }

  Builder& b_;
  MatrixProduct multiply_;
  std::map<char, int64_t> sizes_;
};

}  // namespace

ValueId einsum(Builder& b, std::string_view equation, std::span<const ValueId> operands,
               MatrixProduct multiply) {
  return Summation(b, multiply).run(parse(std::string(equation), b, operands), operands);
}

}  // namespace edgewise::onnx
