// Integer kernels get the shapes of the float cases, and must match to the bit.
#include <cmath>

#include "backends/cpu/kernel_cases.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/quantized.h"

namespace edgewise::testing {
namespace {

using enum DType;

/// A broadcast in `like` stays one. Every fourth element is at an end of the range.
Tensor integers(Dice& dice, DType dtype, const Tensor& like, int64_t lowest, int64_t highest) {
  const Layout layout = like.layout().compacted();
  const Tensor stored({dtype, {layout.end_position()}});
  for (int64_t i = 0; i < stored.count(); ++i) {
    stored.ref().set_int(
        i, dice.one_in(4) ? dice.pick({lowest, highest}) : dice.between(lowest, highest));
  }
  return stored.view(like.shape(), layout);
}

Tensor bytes(Dice& dice, const Tensor& like) { return integers(dice, kUint8, like, 0, 255); }

Affine any_affine(Dice& dice) {
  return {dice.pick({0.5F, 0.013F, 0.02F}),
          static_cast<int32_t>(dice.pick<int64_t>({0, 255, dice.between(1, 254)}))};
}

OutputStage any_output_stage(Dice& dice) {
  return {dice.one_in(4) ? kFloat32 : kUint8, dice.pick({0.5F, 1.0F, 47.3F}),
          any_affine(dice).zero_point};
}

Case exact(const Op& op, std::vector<Tensor> inputs) { return {op, std::move(inputs), 0}; }

/// A QLinear or a QConv that gives its plain sums.
ops::QConvolution summing(OpKind kind, int64_t padding = 0) {
  return {.kind = kind, .padding = static_cast<uint8_t>(padding), .output = {kInt32}};
}

Case quantized_case(Dice& dice, const Case& node) {
  const Tensor& weights = node.inputs[weighted::kWeights];
  const int64_t outputs = node.inputs[weighted::kBias].count();
  const double spread = 100 * std::sqrt(element_count(weights.shape().from(2)).typical());
  Case result =
      exact(Op::kQConv, {bytes(dice, node.inputs[0]), integers(dice, kInt8, weights, -128, 127),
                         integers(dice, kInt32, node.inputs[weighted::kBias], -9999, 9999),
                         floats(dice, {dice.between(2, 3), outputs})});
  float* factors = result.inputs.back().data<float>();
  for (int64_t i = 0; i < result.inputs.back().count(); ++i) {
    factors[i] *= static_cast<float>(i < outputs ? 1 / spread : i < 2 * outputs ? 20 : 3);
  }
  if (node.inputs.size() > weighted::kResidual) {
    const Tensor& residual = node.inputs[weighted::kResidual];
    result.inputs.push_back(dice.one_in(2) ? residual : bytes(dice, residual));
  }
  const auto& conv = node.op.get<ops::Convolution>();
  const ops::QConvolution op{
      .kind = conv.kind == Op::kLinear ? Op::kQLinear : Op::kQConv,
      .geometry = conv.geometry,
      .activation = conv.activation,
      .padding = static_cast<uint8_t>(dice.between(0, 255)),
      .residual = any_affine(dice),
      .output = dice.one_in(8) ? OutputStage{kInt32} : any_output_stage(dice)};
  result.op = op;
  // The reference computes smooth activations in double, and may round to the next step.
  if (const Activation f = node.op.activation(); f && f.kind != Op::kClip) {
    result.tolerance = op.output.to == kUint8 ? 1.0 / 255 : 1e-5;
    result.floor = 255;
  }
  return result;
}

/// Applies `convert` to every `stride`-th float case of one of the given primitives.
template <typename Convert>
Cases converted(Dice& dice, std::initializer_list<OpKind> ops, size_t stride,
                const Convert& convert) {
  Cases cases;
  size_t seen = 0;
  for (const Family& family : float_shape_families()) {
    for (const Case& node : family.make(dice)) {
      if (std::ranges::count(ops, node.op.kind()) == 0 || node.inputs[0].dtype() != kFloat32)
        continue;
      constexpr int64_t kLarge = 8192;  // These split their work, so all are kept.
      if (seen++ % stride == 0 || node.inputs[0].count() > kLarge) cases.push_back(convert(node));
    }
  }
  return cases;
}

Cases convolutions(Dice& dice) {
  Cases cases = converted(dice, {Op::kLinear, Op::kConv}, 2,
                          [&](const Case& node) { return quantized_case(dice, node); });
  cases.push_back(quantized_case(dice, weighted_case(dice, 150, {1, 70, 300})));
  cases.push_back(
      quantized_case(dice, weighted_case(dice, 1, {1, 70, 16}, {12, 12}, {Slide{3}, Slide{3}})));
  for (const Slide& slide : {Slide{3, 2, 1, 1, 1}, Slide{7, 2, 1, 3, 3}, Slide{2, 2}}) {
    cases.push_back(
        quantized_case(dice, weighted_case(dice, 2, {1, 48, 3}, {8, 10}, {slide, slide})));
  }
  for (const Slide& slide : {Slide{3, 1, 2, 2, 2}, Slide{5, 1, 1, 2, 2}}) {
    cases.push_back(
        quantized_case(dice, weighted_case(dice, 2, {83, 1, 1}, {9, 14}, {slide, slide})));
  }
  // Tall enough for tasks that go on from each other's rings.
  for (const Slide& slide : {Slide{3, 1, 1, 1, 1}, Slide{5, 2, 1, 2, 2}}) {
    cases.push_back(quantized_case(
        dice, weighted_case(dice, slide.stride, {24, 1, 1}, {90, 30}, {slide, slide})));
  }
  cases.push_back(
      quantized_case(dice, weighted_case(dice, 1, {1, 48, 32}, {4, 4}, {Slide{3}, Slide{3}})));
  for (const Shape& image : {Shape{1, 1}, Shape{5, 8}, Shape{3, 101}}) {
    const Slide same{3, 1, 1, 1, 1};
    cases.push_back(
        quantized_case(dice, weighted_case(dice, 2, {1, dice.between(17, 35), dice.between(32, 35)},
                                           image, {same, same})));
  }
  return cases;
}

/// The largest sums there are, which overflow any 16-bit step on the way.
Cases extreme_convolutions(Dice& /*dice*/) {
  Cases cases;
  for (const int64_t weight : {127, -128}) {
    for (const int64_t depth : {2, 64, 4099}) {
      cases.push_back(
          exact(summing(Op::kQLinear),
                {Tensor::filled({kUint8, {7, depth}}, 255).copy(),
                 Tensor::filled({kInt8, {1, 19, depth}}, static_cast<double>(weight)).copy(),
                 Tensor({kInt32, {19}}), Tensor({kFloat32, {2, 19}})}));
    }
    cases.push_back(
        exact(summing(Op::kQConv),
              {Tensor::filled({kUint8, {1, 9, 16, 7}}, 255).copy(),
               Tensor::filled({kInt8, {9, 1, 1, 16, 7}}, static_cast<double>(weight)).copy(),
               Tensor::filled({kInt32, {9}}, 1'000'000'001).copy(), Tensor({kFloat32, {2, 9}})}));
    // On either side of the most channels that Winograd can sum.
    for (const int64_t depth : {1827, 1828}) {
      cases.push_back(
          exact(summing(Op::kQConv),
                {Tensor::filled({kUint8, {1, depth, 4, 4}}, 255).copy(),
                 Tensor::filled({kInt8, {1, 2, depth, 3, 3}}, static_cast<double>(weight)).copy(),
                 Tensor({kInt32, {2}}), Tensor({kFloat32, {2, 2}})}));
    }
  }
  return cases;
}

/// Inputs in whole octets, of which none, a few or all are too large for sums in 16 bits.
Cases acc16_convolutions(Dice& dice) {
  Cases cases;
  const auto add = [&](const Case& shapes) {
    Case& node = cases.emplace_back(quantized_case(dice, shapes));
    const int64_t zero_point = dice.pick({0, 0, 32, 33, 128, 140, 255});
    const int64_t spread = dice.pick({30, 30, 30, 255});
    auto op = node.op.get<ops::QConvolution>();
    // A zero point that a run computes is not in the operator.
    op.padding = static_cast<uint8_t>(dice.one_in(4) ? 0 : zero_point);
    node.op = op;
    node.inputs[0] =
        integers(dice, kUint8, node.inputs[0], std::max<int64_t>(zero_point - spread, 0),
                 std::min<int64_t>(zero_point + spread, 255));
    const TensorRef x = node.inputs[0].ref();
    for (int64_t i = dice.pick<int64_t>({0, x.count() / 50}); i > 0; --i) {
      x.set_int(dice.between(0, x.count() - 1), dice.pick({0, 200, 255}));
    }
  };
  for (int64_t columns = 1; columns <= 35; ++columns) {
    add(weighted_case(dice, dice.between(1, 9), {1, columns, 8 * dice.between(1, 10)}));
  }
  for (const int64_t rows : {63, 64, 65, 130, 257, 600})
    add(weighted_case(dice, rows, {1, 40, 24}));
  for (const int64_t stride : {1, 2}) {
    const Slide slide{3, stride, stride, 1, 2};
    add(weighted_case(dice, 2, {1, 19, 8}, {9, 30}, {slide, slide}));
    add(weighted_case(dice, 1, {1, 70, 48}, {4, 5}, {slide, slide}));
    add(weighted_case(dice, 1, {1, 19, 16}, {701}, {slide}));
  }
  return cases;
}

/// In whole vectors of channels, and straight to bytes, with offsets on either side of what a float
/// holds exactly.
Cases plain_depthwise(Dice& dice) {
  Cases cases;
  for (const auto& [size, stride] : {std::pair(3, 1), {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const int64_t width : {1, 4, 7, 8, 13, 14, 16, 30}) {
      const int64_t channels = dice.pick({8, 24, 80, 128});
      Case shapes =
          weighted_case(dice, dice.between(1, 2), {channels, 1, 1}, {dice.between(1, 7), width},
                        Window(2, {size, stride, 1, size / 2, size / 2}));
      shapes.fuse(dice.pick<Activation>({{}, {Op::kClip, 0, HUGE_VAL}, {Op::kClip, -9.5, 30}}));
      Case& node = cases.emplace_back(quantized_case(dice, shapes));
      auto op = node.op.get<ops::QConvolution>();
      op.output = {kUint8, 1, any_affine(dice).zero_point};
      node.op = op;
      const int32_t offset = dice.pick({0, (1 << 23) - 1, -(1 << 23), (1 << 25) + 1});
      const Tensor factors = floats(dice, {2, channels}, 0.002);
      node.inputs[qweighted::kOffsets].data<int32_t>()[0] = offset;
      factors.data<float>()[0] = 1.0F / 256;
      factors.data<float>()[channels] = static_cast<float>(-offset) / 256;
      node.inputs[qweighted::kFactors] = factors;
    }
  }
  return cases;
}

/// Straight to bytes, with tiles of every height and width, and from photos whose colours are
/// planes.
Cases plain_gemms(Dice& dice) {
  Cases cases;
  const auto add = [&](Case shapes) {
    const int64_t channels = shapes.inputs[weighted::kWeights].shape()[1];
    shapes.fuse(dice.pick<Activation>({{}, {Op::kClip, 0, HUGE_VAL}, {Op::kClip, -9.5, 30}}));
    Case& node = cases.emplace_back(quantized_case(dice, shapes));
    auto op = node.op.get<ops::QConvolution>();
    op.output = {kUint8, 1, any_affine(dice).zero_point};
    node.op = op;
    node.inputs[qweighted::kFactors] = floats(dice, {2, channels}, dice.pick({0.002, 1e30}));
  };
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (const int64_t columns : {48, 64, 68}) add(weighted_case(dice, rows, {1, columns, 24}));
  }
  add(weighted_case(dice, 130, {1, 32, 16}));
  for (const int64_t width : {15, 16, 17, 40}) {
    for (const int64_t size : {3, 7}) {
      add(weighted_case(dice, 1, {1, 16, 3}, {8, width}, Window(2, {size, 2, 1, 1, 1})));
    }
  }
  return cases;
}

/// Four inputs that share a 16-bit sum, on either side of the most that it can hold.
Cases fullest_acc16_sums(Dice& /*dice*/) {
  Cases cases;
  for (const int64_t weight : {127, -128}) {
    for (const int64_t zero_point : {0, 100, 128, 160}) {
      const Tensor x =
          Tensor::filled({kUint8, {2 * 270, 32}}, static_cast<double>(zero_point)).copy();
      for (int64_t i = 0; i < x.count() / 4; ++i) {  // One octet in four, which is not too many.
        const int64_t row = i / 8, total = row % 2 == 0 ? row / 2 : -row / 2;
        const int64_t place = i % 2 + i % 8 / 4 * 2,
                      share = total / 4 + (place == 0 ? total % 4 : 0);
        x.ref().set_int(row * 32 + i % 8, std::clamp<int64_t>(zero_point + share, 0, 255));
      }
      cases.push_back(
          exact(summing(Op::kQLinear, zero_point),
                {x, Tensor::filled({kInt8, {1, 16, 32}}, static_cast<double>(weight)).copy(),
                 Tensor({kInt32, {16}}), Tensor({kFloat32, {2, 16}})}));
    }
  }
  return cases;
}

Cases pools_and_means(Dice& dice) {
  Cases cases =
      converted(dice, {Op::kMaxPool, Op::kReduceMean, Op::kReduceSum}, 1, [&](const Case& node) {
        const Tensor x = bytes(dice, node.inputs[0]);
        if (node.op == Op::kMaxPool) return exact(node.op, {x});
        return exact(ops::QReduceMean{any_affine(dice), any_output_stage(dice)}, {x});
      });
  cases.push_back(exact(Op::kQReduceMean, {bytes(dice, floats(dice, {1100, 70}))}));
  cases.push_back(
      exact(ops::Pool{Op::kMaxPool, {3, 3}}, {bytes(dice, floats(dice, {1, 70, 40, 40}))}));
  return cases;
}

Cases quantized_arithmetic(Dice& dice) {
  Cases cases = converted(dice, {Op::kAdd, Op::kMul}, 1, [&](const Case& node) {
    Case result = exact({}, {});
    for (const Tensor& input : node.inputs)
      result.inputs.push_back(dice.one_in(5) ? input : bytes(dice, input));
    result.op = ops::QBinary{.kind = node.op == Op::kAdd ? Op::kQAdd : Op::kQMul,
                             .first = any_affine(dice),
                             .second = any_affine(dice),
                             .output = any_output_stage(dice)};
    result.fuse(dice.pick<Activation>({{}, {Op::kClip, 0, HUGE_VAL}, {Op::kClip, -1, 0.5}}));
    return result;
  });
  const Tensor large = bytes(dice, floats(dice, {40'000}));
  cases.push_back(exact(Op::kQAdd, {large, large}));
  // Zero times a negative number is -0, which a ReLU must leave alike on every processor.
  const Tensor zeros = integers(dice, kUint8, floats(dice, {19}), 0, 0);
  const ops::QBinary negative{Op::kQMul, {}, {1, 255}, {Op::kClip, 0, HUGE_VAL}};
  cases.push_back(exact(negative, {zeros, zeros}));
  return cases;
}

Cases conversions(Dice& dice) {
  Cases cases;
  for (const int64_t count : {1, 3, 7, 8, 15, 17, 31, 32, 33, 63, 65, 300, 150'000}) {
    const Tensor x = floats(dice, {count}, 200);
    // Ties, which round to even before the zero point is added, and values beyond every range.
    const std::array specials = {0.25F,    0.75F,     -0.25F, -0.75F, NAN,
                                 INFINITY, -INFINITY, 3e38F,  -3e9F};
    std::copy_n(specials.begin(), std::min<int64_t>(count, specials.size()), x.data<float>());
    for (const auto& [dtype, lowest, highest] :
         {std::tuple(kUint8, 0, 255), {kUint16, 0, 65535}, {kInt16, -32768, 32767}}) {
      if (count > 300 && dtype != kUint8) continue;
      const Affine affine = count > 63 ? any_affine(dice) : Affine{0.5F, 3};
      cases.push_back(exact(ops::Quantize{affine, dtype}, {x}));
      cases.push_back(exact(ops::Dequantize{affine}, {integers(dice, dtype, x, lowest, highest)}));
    }
    const Affine grid = any_affine(dice);
    cases.push_back(
        exact(Op::kQuantizeOnGrid, {x, Tensor::filled({kFloat32, {count}}, grid.scale),
                                    Tensor::filled({kUint8, {count}}, grid.zero_point)}));
    cases.push_back(exact(Op::kCast, {bytes(dice, x)}));
    ByteTable table{};
    std::ranges::generate(table, [&] { return dice.between(0, 255); });
    cases.push_back(exact(ops::Lookup{table}, {bytes(dice, x)}));
  }
  return cases;
}

}  // namespace

std::vector<Family> integer_families() {
  return {{"IntegerGemms", convolutions},
          {"ExtremeIntegerGemms", extreme_convolutions},
          {"PlainGemms", plain_gemms},
          {"PlainDepthwise", plain_depthwise},
          {"Acc16Gemms", acc16_convolutions},
          {"FullestAcc16Sums", fullest_acc16_sums},
          {"IntegerPoolsAndMeans", pools_and_means},
          {"IntegerArithmetic", quantized_arithmetic},
          {"Conversions", conversions}};
}

}  // namespace edgewise::testing
