#pragma once

#include "graph/graph.h"
#include "ops/activation.h"

namespace edgewise {

/// NumPy's broadcasting rule. Throws if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Names what folds large float constants from now on, in place of the reference. Kernels and the
/// planner are built on graphs, so it falls to the compiler to lend them.
using ConstantFolder = std::vector<Tensor> (*)(const Op& op, std::span<const Tensor> inputs);
void fold_large_constants_with(ConstantFolder folder);

/// Appends nodes to a graph. It checks each against its shape rule and folds constants, so shape
/// arithmetic and the preparation of weights never become nodes.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  const Graph& graph() const { return graph_; }
  const TensorType& type(ValueId x) const { return graph_.type(x); }
  const Shape& shape(ValueId x) const { return graph_.shape(x); }
  DType dtype(ValueId x) const { return type(x).dtype; }

  /// The source names that new nodes get.
  void set_sources(std::vector<std::string> sources);

  /// Adds a primitive that has one output.
  ValueId add(const Op& op, std::vector<ValueId> inputs) {
    return add_many(op, std::move(inputs))[0];
  }
  /// Adds a primitive that has any number of them.
  std::vector<ValueId> add_many(const Op& op, std::vector<ValueId> inputs);
  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  /// A float constant that an export will store on a grid.
  ValueId constant(Tensor tensor, std::optional<Quantization> grid) {
    const ValueId value = constant(std::move(tensor));
    graph_.values[value].quantization = std::move(grid);
    return value;
  }
  ValueId filled(const TensorType& type, double value);
  /// A tensor of these elements, which is a constant unless some are open.
  ValueId sizes(const TensorType& type, Sizes values);

  virtual ValueId view(ValueId x, const Shape& shape, const Layout& view);
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Dims& order);
  ValueId broadcast(ValueId x, const Shape& shape);
  ValueId slice(ValueId x, size_t axis, Size start, Size size, int64_t step = 1);

  ValueId concat(const std::vector<ValueId>& parts, size_t axis);
  ValueId cast(ValueId x, DType dtype);
  ValueId activate(ValueId x, const Activation& activation);
  /// An elementwise primitive, with its operands broadcast to one shape.
  ValueId elementwise(const Op& op, std::vector<ValueId> operands);
  ValueId with_scalar(const Op& op, ValueId x, double scalar);

 protected:
  Graph& graph_;
  std::vector<std::string> sources_;
};

}  // namespace edgewise
