#include <cmath>

#include "backends/cpu/custom_cases.h"
#include "backends/cpu/kernel_cases.h"
#include "ops/convolution.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/rows.h"
#include "ops/selection.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

constexpr Slide kSame3{3, 1, 1, 1, 1};

/// Every tail of a vector, and both sides of every tile width.
Ints widths() {
  Ints list = {23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 81, 131};
  for (int64_t width = 1; width <= 17; ++width) list.push_back(width);
  return list;
}

/// Stores some axes only once.
Tensor broadcast_floats(Dice& dice, const Shape& shape) {
  Shape stored = shape;
  for (Size& size : stored) size = dice.one_in(2) ? Size(1) : size;
  return floats(dice, stored).view(shape, Layout::broadcast(stored, shape));
}

Case with_residual(Dice& dice, Case node) {
  const std::array types = {node.inputs[0].type(), node.inputs[1].type(), node.inputs[2].type()};
  const Shape y = node.op.infer(types)[0].shape;
  node.inputs.push_back(dice.one_in(4) ? broadcast_floats(dice, y) : floats(dice, y));
  return node;
}

Case with_any_epilogue(Dice& dice, Case node) {
  node.fuse(dice.pick<Activation>({{}, {Op::kClip, -0.5, 0.75}, {Op::kSilu, 1}}));
  return dice.one_in(2) ? with_residual(dice, std::move(node)) : node;
}

Slide any_slide(Dice& dice, int64_t length) {
  Slide slide{dice.pick({1, 2, 3, 3, 3, 4, 5, 5, 7}), dice.pick({1, 1, 2, 2, 3}),
              dice.pick({1, 1, 1, 2, 3})};
  slide.pad_before = dice.between(0, slide.reach() - 1);
  slide.pad_after = std::max<int64_t>(dice.between(0, slide.reach() - 1),
                                      slide.reach() - length - slide.pad_before);
  return slide;
}

/// One or two spatial axes, and a window for them, which is square half the time.
std::pair<Shape, Window> any_image(Dice& dice, int64_t widest) {
  if (dice.one_in(6)) {
    const int64_t length = dice.between(1, 2 * widest);
    return {{length}, {any_slide(dice, length)}};
  }
  const Shape image = {dice.between(1, 7), dice.between(1, widest)};
  const Slide down = any_slide(dice, std::min(image[0], image[1]));
  return {image, {down, dice.one_in(2) ? down : any_slide(dice, image[1])}};
}

Cases linear(Dice& dice) {
  Cases cases;
  const auto add = [&](int64_t rows, int64_t depth, int64_t columns) {
    cases.push_back(with_any_epilogue(dice, weighted_case(dice, rows, {1, columns, depth})));
  };
  for (const int64_t columns : widths()) add(dice.between(1, 15), dice.between(1, 20), columns);
  for (int64_t rows = 1; rows <= 32; ++rows) add(rows, dice.between(1, 9), 64 + rows);
  add(601, 19, 21);
  // A lone row takes several panels at once.
  for (const int64_t columns : {31, 32, 64, 95, 96, 97, 128, 192, 256, 257, 1000})
    add(1, 9, columns);
  add(1, 300, 300);
  cases.push_back(with_residual(dice, weighted_case(dice, 1, {1, 260, 2100})));
  add(270, 1100, 3);
  add(5, 700, 130);
  cases.push_back(with_residual(dice, weighted_case(dice, 7, {1, 19, 9001})));
  return cases;
}

Cases conv(Dice& dice) {
  Cases cases;
  const auto add = [&](int64_t batch, const Shape& filters, const Shape& image, const Window& w) {
    cases.push_back(with_any_epilogue(dice, weighted_case(dice, batch, filters, image, w)));
  };
  for (const int64_t outputs : widths()) {
    for (const int64_t groups : {1, 3}) {
      const auto [image, window] = any_image(dice, 9);
      add(dice.between(1, 2), {groups, groups > 1 ? outputs % 19 + 1 : outputs, dice.between(1, 5)},
          image, window);
    }
  }
  add(2, {1, 5, 3}, {75, 70}, {{3, 2, 1, 1, 1}, {3, 2, 1, 0, 1}});
  add(1, {1, 2, 70}, {30, 40}, {{2, 1, 1, 1, 0}, {1}});
  add(1, {3, 130, 2}, {3, 3}, {{3}, {3}});  // One pixel.
  add(1, {1, 3, 2}, {3, 700}, {{2}, {2}});
  // Signals that are long enough for several bands.
  add(2, {1, 19, 24}, {3001}, {{7, 1, 3, 9, 9}});
  add(1, {2, 9, 5}, {1, 4099}, {{1}, {10, 5, 1, 2, 0}});
  add(1, {1, 70, 300}, {3, 3}, {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}});
  add(1, {1, 4, 2}, {2, 2}, {{1, 1, 1, 3, 3}, {2, 3, 1, 5, 4}});  // Windows wholly in the padding.
  add(1, {2, 3, 2}, {3, 4, 5}, {kSame3, kSame3, kSame3});
  return cases;
}

Cases winograd(Dice& dice) {
  Cases cases;
  const auto add = [&](int64_t batch, const Shape& filters, const Shape& image) {
    Window window;
    for (const int64_t length : image) {
      window.push_back({3, 1, 1, dice.between(length < 3, 2), dice.between(length < 3, 2)});
    }
    cases.push_back(with_any_epilogue(dice, weighted_case(dice, batch, filters, image, window)));
  };
  for (int64_t size = 1; size <= 13; ++size) {
    add(size % 2 + 1, {1, 18 - size, size + 4}, {size, 14 - size});
  }
  for (const int64_t outputs : {1, 33, 48, 67}) add(1, {1, outputs, 1 + outputs % 4}, {5, 7});
  add(3, {1, 3, 2}, {31, 29});
  add(1, {1, 70, 9}, {25, 27});  // Several blocks, of several panels.
  add(1, {1, 5, 1100}, {3, 4});
  add(1, {1, 130, 130}, {2, 3});
  return cases;
}

Cases depthwise(Dice& dice) {
  Cases cases;
  const auto add = [&](int64_t channels, const Shape& image, const Window& window) {
    cases.push_back(with_any_epilogue(
        dice, weighted_case(dice, dice.between(1, 2), {channels, 1, 1}, image, window)));
  };
  for (const int64_t channels : widths()) {
    const auto [image, window] = any_image(dice, 20);
    add(channels, image, window);
  }
  for (const int64_t size : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      for (int64_t width = 1; width <= 19; width += stride) {
        add(dice.pick({3, 17}), {3, width}, Window(2, {size, stride, 1, size / 2, size / 2}));
      }
    }
  }
  add(35, {23, 21}, {kSame3, kSame3});
  add(200, {1, 30}, {kSame3, kSame3});
  add(4, {2, 2}, {{1, 1, 1, 3, 3}, {3, 1, 1, 12, 12}});
  return cases;
}

Cases fused_activations(Dice& dice) {
  Cases cases;
  for (const Activation& activation : all_activations()) {
    const bool needs_positive = activation.kind == Op::kSqrt || activation.kind == Op::kReciprocal;
    for (Case node : {weighted_case(dice, 7, {1, 19, 5}),
                      weighted_case(dice, 1, {1, 9, 2}, {3, 5}, {kSame3, kSame3}),
                      weighted_case(dice, 1, {9, 1, 1}, {3, 5}, {kSame3, kSame3})}) {
      if (needs_positive) node.inputs[weighted::kBias] = floats(dice, node.inputs[2].shape(), 1, 6);
      node.fuse(activation);
      cases.push_back(with_residual(dice, node));
    }
    cases.push_back(
        {Op::kAdd, {floats(dice, {3, 37}), floats(dice, {3, 37}, 1, 3 * needs_positive)}});
    cases.back().fuse(activation);
  }
  return cases;
}

Cases pools(Dice& dice) {
  Cases cases;
  for (const OpKind op : {Op::kMaxPool, Op::kAveragePool}) {
    for (const int64_t channels : widths()) {
      const auto [image, window] = any_image(dice, 20);
      Shape shape = {dice.between(1, 2), channels};
      shape.append(image);
      cases.push_back(pool_case(dice, op, shape, window));
    }
    for (int64_t width = 3; width <= 20; ++width) {
      for (const Slide& slide : {Slide{2, 2}, Slide{3, 2}, Slide{3, 2, 1, 1, 1}, kSame3}) {
        cases.push_back(pool_case(dice, op, {1, 5, 4, width}, {slide, slide}));
      }
    }
    cases.push_back(pool_case(dice, op, {2, 35, 23, 21}, {kSame3, kSame3}));
  }
  return cases;
}

Cases matmul(Dice& dice) {
  Cases cases;
  const auto add = [&](int64_t batch, int64_t rows, int64_t depth, int64_t columns) {
    const Shape b = {batch, depth, columns};
    cases.push_back({Op::kMatMul,
                     {floats(dice, {batch, rows, depth}, 1 / std::sqrt(depth)),
                      dice.one_in(4) ? broadcast_floats(dice, b) : floats(dice, b)}});
  };
  for (const int64_t columns : widths()) {
    add(dice.between(1, 3), dice.between(1, 31), dice.between(1, 20), columns);
  }
  add(2, 300, 17, 21);
  add(1, 5, 4500, 19);
  return cases;
}

Cases attention(Dice& dice) {
  Cases cases;
  const auto add = [&](int64_t batch, int64_t queries, int64_t keys, int64_t depth, int64_t width) {
    cases.push_back({ops::Attention{1 / std::sqrt(depth)},
                     {floats(dice, {batch, queries, depth}, 3), floats(dice, {batch, keys, depth}),
                      floats(dice, {batch, keys, width})}});
    if (dice.one_in(3)) return;
    cases.back().inputs.push_back(broadcast_floats(dice, {batch, queries, keys}));
  };
  for (const int64_t size : widths()) {
    add(dice.between(1, 3), dice.between(1, 15), size, dice.between(1, 17), dice.between(1, 9));
    add(dice.between(1, 2), dice.between(1, 31), dice.between(1, 9), dice.between(1, 9), size);
  }
  for (ops::Attention option :
       {ops::Attention{.fill = -2}, {.cutoff = -1e30}, {.zero_nan = true}, {.zero_blind = true}}) {
    add(1, 4, 19, 5, 6);
    const Tensor mask = floats(dice, {1, 4, 19});
    std::fill_n(mask.data<float>(), 19 + 7, -INFINITY);  // All of one query's keys, and some more.
    cases.back().inputs.resize(3);
    cases.back().inputs.push_back(mask);
    option.scale = 1 / std::sqrt(5);
    cases.back().op = option;
  }
  add(1, 110, 50, 16, 16);
  add(12, 49, 49, 8, 8);
  add(1, 3, 4500, 2, 3);
  add(1, 3, 5, 4500, 3);
  return cases;
}

Cases rows(Dice& dice) {
  Cases cases;
  std::vector<Shape> shapes = {{600, 33}, {2, 70001}, {70, 300}};
  for (const int64_t width : widths()) {
    shapes.push_back({dice.between(1, 5), width});
    shapes.push_back({width, dice.between(1, 40)});
  }
  for (const Shape& shape : shapes) {
    const Tensor x = floats(dice, shape, 4);
    for (const OpKind op : {Op::kReduceMean, Op::kReduceMax, Op::kReduceMin})
      cases.push_back({op, {x}});
    cases.push_back({.op = Op::kReduceSum, .inputs = {x}, .floor = std::sqrt(shape[1].typical())});
    cases.push_back({.op = Op::kSoftmax, .inputs = {x}, .floor = 0});
    cases.push_back(
        {ops::LayerNorm{1e-5}, {x, floats(dice, {shape[1]}), floats(dice, {shape[1]})}});
    cases.push_back({ops::RmsNorm{1e-5}, cases.back().inputs});
  }
  return cases;
}

Cases elementwise(Dice& dice) {
  Cases cases;
  for (const OpKind op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMax, Op::kMin, Op::kPRelu}) {
    std::vector<Shape> shapes = {{}, {20011}, {700, 9}, {2, 19, 23, 17}};
    for (const int64_t width : widths()) shapes.push_back({2, dice.between(1, 4), 3, width});
    for (const Shape& shape : shapes) {
      const auto operand = [&] {
        return dice.one_in(2) ? broadcast_floats(dice, shape) : floats(dice, shape);
      };
      cases.push_back({.op = op, .inputs = {operand(), operand()}, .tolerance = 0});
    }
  }
  cases.push_back({Activation{Op::kSilu, 1}, {floats(dice, {50021})}});
  cases.push_back(
      {Op::kAdd, {floats(dice, {2, 19, 43, 47}), broadcast_floats(dice, {2, 19, 43, 47})}});
  for (const int64_t width : widths()) cases.push_back({Op::kSigmoid, {floats(dice, {3, width})}});
  return cases;
}

Cases copies(Dice& dice) {
  Cases cases;
  std::vector<Shape> shapes = {{}, {90001}, {331, 250}, {2, 3, 70, 71}};
  for (const int64_t width : widths()) {
    shapes.push_back({width, dice.between(1, 40)});
    shapes.push_back({2, width, dice.between(1, 5), dice.between(1, 9)});
  }
  for (const Shape& shape : shapes) {
    const DType other = dice.pick({DType::kUint8, DType::kFloat16, DType::kInt32, DType::kInt64});
    for (const Tensor& x : {floats(dice, shape), broadcast_floats(dice, shape),
                            random_tensor({other, shape}, dice.seed())}) {
      cases.push_back({.op = Op::kCopy, .inputs = {x}, .tolerance = 0});
    }
  }
  return cases;
}

Cases resizes(Dice& dice) {
  Cases cases;
  for (const int64_t channels : widths()) {
    for (const auto mode :
         {Interpolation::kNearest, Interpolation::kLinear, Interpolation::kCubic}) {
      Shape from = {dice.between(1, 2), channels, dice.between(1, 6)};
      if (!dice.one_in(5)) from.push_back(dice.between(1, 6));
      Ints to = to_ints(from);
      Floats scales(from.size(), 1);
      for (size_t axis = 2; axis < from.size(); ++axis) {
        to[axis] = dice.between(1, 3 * from[axis]);
        scales[axis] = static_cast<double>(to[axis]) / static_cast<double>(from[axis]);
      }
      const Tensor x = floats(dice, from);
      ops::Resize resize{Shape(to), scales, mode};
      resize.exclude_outside = dice.between(0, 1) != 0;
      using enum ops::Resize::Transform;
      resize.transform = dice.pick({kHalfPixel, kAsymmetric, kAlignCorners});
      cases.push_back({resize, {x}});
    }
  }
  return cases;
}

Cases last_resorts(Dice& dice) {
  const Shape shape = {2, 5, 7, 9};
  const auto any = [&](DType dtype) { return random_tensor({dtype, shape}, dice.seed()); };
  const Tensor x = floats(dice, {9, 7}), indices = Tensor::of_ints({1, 2}, Ints{3, -1});
  return {
      {Op::kBitwiseXor, {any(DType::kInt64), any(DType::kInt64)}},
      {Op::kRem, {floats(dice, shape), floats(dice, shape)}},
      {Op::kWhere, {any(DType::kBool), any(DType::kInt16), any(DType::kInt16)}},
      {Op::kCast, {any(DType::kInt8)}},
      {Op::kCumSum, {x}},
      {Op::kGatherND, {x, indices}},
      {ops::ScatterND{Op::kAccumulateND, ops::Reduction::kMul}, {x, indices, floats(dice, {1})}},
      {ops::Pool{Op::kArgMaxPool, {2, 3}}, {floats(dice, shape)}},
      {ops::TopIndices{9}, {random_tensor({DType::kInt32, {3, 50}}, 1)}}};
}

}  // namespace

std::vector<Family> float_shape_families() {
  return {{"Linear", linear},     {"Conv", conv},
          {"Winograd", winograd}, {"Depthwise", depthwise},
          {"Pools", pools},       {"FusedActivations", fused_activations},
          {"MatMul", matmul},     {"Attention", attention},
          {"Rows", rows},         {"Elementwise", elementwise},
          {"Copies", copies},     {"Custom", custom_cases},
          {"Resizes", resizes},   {"LastResorts", last_resorts}};
}

}  // namespace edgewise::testing
