// Nodes that work on each row of a matrix: Linear, the norms and the reductions. The rows become
// the pixels of an image, with the columns as its channels or as its last axis.

#include "export/ane/form.h"

#include "ops/rows.h"

namespace edgewise::ane {
namespace {

/// The shape of a tensor that holds a matrix, less the axes of its columns.
struct Grid {
  Frame frame(const Shape& columns) const {
    Shape shape = before;
    shape.append(columns);
    shape.append(after);
    const Shape matrix = {element_count(before), element_count(after), element_count(columns)};
    return {shape, Layout::ordered(matrix, {0, 2, 1})};
  }

  bool operator==(const Grid&) const = default;

  Shape before;
  Shape after;
};

/// Calls visit(grid, columns) for each way to read `shape` as a matrix with `rows` rows.
template <typename Visit>
void for_each_reading(const Shape& shape, int64_t rows, const Visit& visit) {
  for (size_t first = 0; first < shape.size(); ++first) {
    for (size_t last = first + 1; last <= shape.size(); ++last) {
      const Grid grid{Shape(shape.before(first)), Shape(shape.from(last))};
      if (element_count(grid.before) * element_count(grid.after) != rows) continue;
      visit(grid, Shape(shape.before(last).subspan(first)));
    }
  }
}

/// At most three sizes with the product of `sizes`. None is 1, or too long if that can be helped.
Shape tidied(const Shape& sizes) {
  Shape result;
  for (const int64_t size : sizes) {
    int64_t inner = std::min(size, target().max_extent);
    while (size % inner != 0) --inner;
    for (const int64_t factor : {size / inner, inner}) {
      if (factor > 1) result.push_back(factor);
    }
  }
  for (; result.size() > 3; result.erase(0)) result[1] *= result[0];
  return result;
}

/// The grids that suit the engine, for each way in which the neighbours arrange the rows.
std::vector<Grid> grids_at(const Site& site) {
  const int64_t rows = site.input(0)[0];
  std::vector<Shape> arrangements;
  for (const Shape& shape : site.shapes) {
    for_each_reading(shape, rows, [&](Grid grid, const Shape&) {
      grid.before.append(grid.after);
      add_once(arrangements, tidied(grid.before));
    });
  }
  if (arrangements.empty()) arrangements.push_back(tidied({rows}));

  std::vector<Grid> grids;
  for (Shape sizes : arrangements) {
    const size_t count = sizes.size();
    while (sizes.size() < 3) sizes.insert(0, 1);
    const int64_t a = sizes[0], b = sizes[1], c = sizes[2];
    add_once(grids, {{a}, {b, c}});
    if (count == 2) add_once(grids, {{b}, {1, c}});
    if (count == 3) add_once(grids, {{1}, {a * b, c}});
    if (count < 2) add_once(grids, {{c}, {}});
    if (count > 0) add_once(grids, {Shape(sizes.from(count == 1 ? 1 : 0)), {}});
  }
  return grids;
}

Forms linear_forms(const Site& site) {
  const int64_t inputs = site.input(0)[1], outputs = site.output()[1];
  Forms forms;
  for (const Grid& grid : grids_at(site)) {
    const bool as_conv = !grid.after.empty();
    if (site.options.form == (as_conv ? ExportOptions::Form::kLinear : ExportOptions::Form::kConv))
      continue;
    const Shape weights = as_conv ? Shape{outputs, inputs, 1, 1} : Shape{outputs, inputs};
    forms.push_back(layer_form(site.node, as_conv ? "conv" : "linear",
                               as_conv ? window_settings(Window(2, {}), 1) : Settings{},
                               grid.frame({inputs}), Frame::of(weights), grid.frame({outputs}),
                               grid.before.size()));
  }
  return forms;
}

/// One fused operator, which unlike the sum of squares that it stands for does not overflow.
Var write_layer_norm(Mil& mil, const Node& node, Vars x, const Ints& axes, const Shape& columns) {
  // A smaller epsilon is zero in float16, and a constant row would give 0 / 0.
  const double least = mil.dtype(x[0]) == DType::kFloat16 ? 2 * kSmallestHalf : 0;
  const double epsilon = std::max(node.op.get<ops::LayerNorm>().epsilon, least);
  const Settings settings = {{"axes", axes}, {"epsilon", epsilon}};
  const bool fixed = mil.known(x[1]) && mil.known(x[2]);
  const auto parameter = [&](size_t i, double neutral) {
    return fixed ? mil.reshape(x[i], columns)
                 : mil.constant(Tensor::filled({DType::kFloat32, columns}, neutral));
  };
  const Var y =
      mil.add("layer_norm", {{"x", x[0]}, {"gamma", parameter(1, 1)}, {"beta", parameter(2, 0)}},
              settings, mil.type(x[0]));
  return fixed ? y : mil.binary("add", mil.binary("mul", y, x[1]), x[2]);
}

Var write_row_node(Mil& mil, const Node& node, Vars inputs, const Grid& grid,
                   const Shape& columns) {
  Ints axes = to_ints(all_axes(columns.size()));
  for (int64_t& axis : axes) axis += std::ssize(grid.before);
  const Var x = inputs[0];
  if (node.op.as<ops::Reduce>() != nullptr) return mil.reduce(mil_name(node.op.kind()), x, axes);
  if (node.op == Op::kLayerNorm) return write_layer_norm(mil, node, inputs, axes, columns);
  if (node.op == Op::kSoftmax) return mil.unary("softmax", x, {{"axis", axes[0]}});
  if (node.op == Op::kLogSoftmax) {
    const Var shifted = mil.binary("sub", x, mil.reduce("reduce_max", x, axes));
    const Var total = mil.reduce("reduce_sum", mil.unary("exp", shifted), axes);
    return mil.binary("sub", shifted, mil.activate(total, {Op::kLog}));
  }
  return mil.add(mil_name(node.op.kind()), {{"x", x}},
                 {{"axis", axes[0]}, {"keep_dims", true}, {"output_dtype", "int32"}},
                 {DType::kInt32, grid.frame({1}).shape});
}

Form row_form(const Site& site, const Grid& grid, const Shape& columns) {
  const Grid one_row{Shape(grid.before.size(), 1), Shape(grid.after.size(), 1)};
  std::vector<Need> needs(site.node.inputs.size(), {one_row.frame(columns)});
  needs[0] = {grid.frame(columns)};
  const bool reduces = site.output() != site.input(0);
  return {needs, grid.frame(reduces ? Shape(columns.size(), 1) : columns),
          [&node = site.node, grid, columns](Mil& mil, Vars inputs) {
            return write_row_node(mil, node, inputs, grid, columns);
          }};
}

}  // namespace

Forms row_forms(const Site& site) {
  const Op& op = site.node.op;
  if (!op.has(kRowwise)) return {};
  if (op == Op::kLinear) return linear_forms(site);

  const Shape& matrix = site.input(0);
  const bool takes_one_axis = op == Op::kSoftmax || op.as<ops::ArgReduce>();
  std::vector<std::pair<Grid, Shape>> readings;
  for (const Shape& shape : site.shapes) {
    for_each_reading(shape, matrix[0], [&](const Grid& grid, const Shape& columns) {
      // Axes of one element at either end would only give the same form again.
      const bool is_tight = columns.size() == 1 || (columns[0] > 1 && columns.back() > 1);
      if (element_count(columns) == matrix[1] && is_tight &&
          (columns.size() == 1 || !takes_one_axis)) {
        add_once(readings, {grid, columns});
      }
    });
  }
  for (const Grid& grid : grids_at(site)) add_once(readings, {grid, Shape{matrix[1]}});
  Forms forms;
  forms.reserve(readings.size());
  for (const auto& [grid, columns] : readings) forms.push_back(row_form(site, grid, columns));
  return forms;
}

}  // namespace edgewise::ane
