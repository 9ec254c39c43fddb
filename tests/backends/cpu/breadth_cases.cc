// Cases for the kernels that index, select, sample and recur, and for the scalar loops.
#include <cfloat>
#include <cmath>

#include "backends/cpu/kernel_cases.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/recurrent.h"
#include "ops/rows.h"
#include "ops/sampling.h"
#include "ops/selection.h"

namespace edgewise::testing {
namespace {

Tensor integers(Dice& dice, const TensorType& type, int64_t low, int64_t high) {
  Tensor tensor(type);
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.ref().set_int(i, dice.between(low, high));
  return tensor;
}

/// Many are equal, and some are extreme.
Tensor awkward_floats(Dice& dice, const Shape& shape) {
  Tensor tensor({DType::kFloat32, shape});
  std::generate_n(tensor.data<float>(), tensor.count(), [&] {
    if (dice.one_in(12)) return dice.pick({NAN, INFINITY, -INFINITY, -0.0F, FLT_MAX, -3e9F, 6e-8F});
    return static_cast<float>(dice.between(-9, 9)) / 2;
  });
  return tensor;
}

Cases recurrences(Dice& dice) {
  Cases cases;
  for (const OpKind op : {Op::kRNN, Op::kGRU, Op::kLSTM}) {
    for (const auto& [batch, hidden] : {std::pair{1, 1}, {1, 70}, {3, 17}, {27, 9}, {7, 33}}) {
      ops::Recurrent cell{op};
      const int64_t steps = dice.between(2, 4);
      Case node{op,
                {floats(dice, {steps, batch, cell.gates() * hidden}, dice.pick({1, 100})),
                 floats(dice, {cell.gates(), hidden, hidden}, 1 / std::sqrt(hidden)),
                 floats(dice, {batch, cell.parts() * hidden}),
                 integers(dice, {DType::kInt32, {batch}}, batch == 1 ? steps : 0, steps)}};
      cell.reverse = dice.between(0, 1) != 0;
      cell.input_forget = hidden == 9;
      if (cell.parts() > 1 && batch % 3 == 0) {
        node.inputs.push_back(floats(dice, {(op == Op::kLSTM ? 3 : 1) * hidden}));
      }
      if (batch == 3) cell.clip = 0.75;
      for (size_t i = 0; i < cell.activation_count(); ++i) {
        cell.activations[i] = {i == 0 ? Op::kSigmoid : Op::kTanh};
      }
      node.op = cell;
      cases.push_back(node);
    }
  }
  return cases;
}

Cases gathers(Dice& dice) {
  Cases cases;
  for (const Shape& shape : {Shape{1, 1, 1}, Shape{3, 5, 1}, Shape{30, 7, 37}}) {
    for (const size_t axis : {0, 1, 2}) {
      const Tensor x = integers(
          dice, {dice.pick({DType::kUint8, DType::kFloat32, DType::kInt64}), shape}, 0, 255);
      const auto indices = [&](const Shape& sizes) {
        return integers(dice, {dice.pick({DType::kInt32, DType::kInt64}), sizes}, -shape[axis],
                        shape[axis] - 1);
      };
      Shape picked = shape;
      picked[axis] = 11;
      cases.push_back({ops::Gather{axis}, {x, indices({2, 9})}, 0});
      cases.push_back({ops::GatherElements{axis}, {x, indices(picked)}, 0});
    }
  }
  return cases;
}

Cases selections(Dice& dice) {
  Cases cases;
  for (const Shape& shape : {Shape{1, 1}, Shape{5, 3}, Shape{90, 21}, Shape{16, 700}}) {
    const Tensor x = awkward_floats(dice, shape);
    for (const bool flag : {false, true}) {
      for (const OpKind op : {Op::kArgMax, Op::kArgMin})
        cases.push_back({ops::ArgReduce{op, flag}, {x}, 0});
      for (const int64_t k : {Size(1), ceil_div(shape[1], 9), shape[1]}) {
        cases.push_back({ops::TopIndices{k, flag}, {x}, 0});
      }
    }
    cases.push_back({Op::kLogSoftmax, {floats(dice, shape, 60, 1000)}});
    cases.push_back({Op::kLogSoftmax, {x}});
  }
  // Enough to be split among threads even with the widest vectors.
  cases.push_back({Op::kLogSoftmax, {floats(dice, {120, 201}, 60, 1000)}});
  return cases;
}

Cases samplings(Dice& dice) {
  Cases cases;
  using enum Interpolation;
  using enum ops::GridSample::Padding;
  for (const auto mode : {kLinear, kNearest, kCubic}) {
    for (const auto padding : {kZeros, kBorder, kReflection}) {
      const Shape image = {2, dice.pick({1, 3, 19}), dice.between(1, 6), dice.between(1, 6)};
      const ops::GridSample sample{mode, padding, dice.between(0, 1) != 0};
      cases.push_back({sample, {floats(dice, image), floats(dice, {2, 9, 11, 2}, 2)}});
      cases.push_back({sample, {floats(dice, image), awkward_floats(dice, {2, 5, 4, 2})}});
    }
  }
  for (const int64_t ratio : {0, 1, 4}) {
    const std::vector<Tensor> inputs = {floats(dice, {2, dice.pick({1, 19}), 9, 8}),
                                        floats(dice, {20, 4}, 9, 4),
                                        integers(dice, {DType::kInt64, {20}}, 0, 1)};
    const ops::RoiAlign align{.output_height = 3,
                              .output_width = 2,
                              .sampling_ratio = ratio,
                              .half_pixel = dice.between(0, 1) != 0};
    cases.push_back({align, inputs});
  }
  return cases;
}

Cases scalar_loops(Dice& dice) {
  constexpr std::array kTypes = {DType::kFloat32, DType::kInt64, DType::kInt32, DType::kUint8,
                                 DType::kBool};
  const Shape small = {2, 3, 5, 7};
  const auto any = [&](DType dtype) {
    if (dtype == DType::kFloat32) return awkward_floats(dice, small);
    const int64_t limit = dtype == DType::kBool ? 1 : dice.pick({int64_t{3}, int64_t{1} << 40});
    return integers(dice, {dtype, small}, -limit, limit);
  };
  Cases cases = {{Op::kPow, {floats(dice, {50, 90}, 2, 2), floats(dice, {50, 90}, 3)}},
                 {Op::kPow, {any(DType::kFloat32), Tensor::filled({DType::kFloat32, small}, -1)}},
                 {ops::Cast{.to = DType::kFloat16}, {any(DType::kFloat32)}, 0},
                 {Op::kCast, {integers(dice, {DType::kFloat16, small}, -70000, 70000)}, 0}};
  for (const DType dtype : kTypes) {
    for (const DType to : kTypes) cases.push_back({ops::Cast{.to = to}, {any(dtype)}, 0});
    cases.push_back(
        {Op::kWhere, {any(DType::kBool), any(dtype), Tensor::filled({dtype, small}, 1)}, 0});
    for (const OpKind op : {Op::kEqual, Op::kLess, Op::kLessOrEqual, Op::kMax, Op::kMin, Op::kAdd,
                            Op::kSub, Op::kMul}) {
      cases.push_back({op, {any(dtype), any(dtype)}, 0});
    }
  }
  return cases;
}

}  // namespace

std::vector<Family> breadth_families() {
  return {{"Recurrences", recurrences},
          {"Gathers", gathers},
          {"Selections", selections},
          {"Samplings", samplings},
          {"ScalarLoops", scalar_loops}};
}

}  // namespace edgewise::testing
