#include "backends/gpus/lone_steps.h"

#include <cmath>
#include <cstring>

#include "ops/convolution.h"
#include "ops/movement.h"
#include "support/random_layout.h"

namespace edgewise::testing {
namespace {

/// Every type holds it exactly.
constexpr double kUntouched = 123;

Cases others(Dice& dice) {
  Cases cases;
  for (int i = 0; i < 12; ++i) {
    const auto slide = [&] {
      return Slide{dice.between(2, 4), dice.between(1, 3), dice.between(1, 2), dice.between(0, 1),
                   dice.between(-1, 0)};
    };
    cases.push_back(weighted_case(dice, 2,
                                  {dice.between(1, 2), dice.between(1, 19), dice.pick({3, 4})},
                                  {dice.between(1, 4), 5}, {slide(), slide()}));
    cases.back().op = ops::Convolution{Op::kConvTranspose, cases.back().op.geometry()};
    // With whole texels, for the kernels that read images.
    cases.push_back(weighted_case(dice, 2, {dice.between(1, 2), dice.between(1, 19), 8}, {9, 8},
                                  Window(2, {3, dice.between(1, 2), dice.between(1, 2), 1, 2})));
    const Tensor x = floats(dice, {dice.between(1, 5), dice.between(1, 150)}, 0.1, 1);
    for (const OpKind op : {Op::kLogSoftmax, Op::kReduceProd}) cases.push_back({op, {x}});
    cases.push_back({Op::kPow, {x, floats(dice, x.shape(), 3)}});
    Ints pads(8);
    for (int64_t& pad : pads) pad = dice.between(0, 2);
    cases.push_back({ops::Pad{to_sizes(pads)},
                     {floats(dice, {1, dice.between(1, 19), 2, 3}), floats(dice, {})}});
  }
  return cases;
}

/// The buffer of operand `i`. Its gaps are NaN or, in the output, kUntouched.
Tensor stored(const Case& node, const Step& step, size_t i, int64_t tail) {
  const Operand& operand = step.operand(i);
  Tensor buffer({operand.type.dtype, {operand.layout.end_position() + tail}});
  const TensorRef to = buffer.ref();
  if (i >= node.inputs.size()) {
    for (int64_t k = 0; k < to.count(); ++k) to.set(k, kUntouched);
  } else {
    std::memset(to.data, 0xff, to.bytes());
    const std::vector<int64_t> places = positions(operand.layout);
    const Layout used = crop(operand.stored_shape(), operand.shape());
    const Tensor source = node.inputs[i].dense();
    for (int64_t k = 0; k < source.count(); ++k) {
      std::memcpy(to.address(places[used.at(k)]), source.ref().address(k), size_of(to.dtype));
    }
  }
  return buffer;
}

}  // namespace

Step with_other_layouts(Step step, const Case& node, const Backend& backend, Dice& dice) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    Operand& operand = step.operand(i);
    const Layout own = operand.layout;
    const Shape& shape = operand.shape();
    for (int attempt = 0; attempt < 4 && !operand.packed_shape && !shape.empty(); ++attempt) {
      const size_t axis = dice.index(shape.size());
      Shape whole = shape;
      whole[axis] += 4;
      const int64_t start = dice.between(0, 4);
      const Layout part = dice.one_in(4)
                              ? Layout::slice(whole, axis, start + shape[axis] - 1, shape[axis], -1)
                              : Layout::slice(whole, axis, start, shape[axis]);
      const bool repeats = i < node.inputs.size() && node.inputs[i].layout().repeats();
      operand.layout =
          repeats && attempt == 0
              ? node.inputs[i].layout()
              : Layout::ordered(whole, dice.permutation(shape.size())).through(part).value_or(own);
      if (backend.estimate(step)) break;
      operand.layout = own;
    }
  }
  return step;
}

Tensor run_alone(const Device& device, const Backend& backend, const Case& node, Step step,
                 int64_t tail) {
  Program program{backend.target()};
  std::vector<Tensor> buffers;
  const auto transfer = [&](const char* kernel, Space from, int64_t source, Space to,
                            int64_t target) {
    const Tensor& buffer = buffers.back();
    program.steps.push_back({step.runtime,
                             kernel,
                             Op::kCopy,
                             {{buffer.type(), buffer.layout(), {}, from, source}},
                             {{buffer.type(), buffer.layout(), {}, to, target}}});
  };
  for (int64_t i = 0; i < static_cast<int64_t>(step.operand_count()); ++i) {
    const TensorType type = buffers.emplace_back(stored(node, step, i, tail)).type();
    program.inputs.push_back({"", type.dtype, to_ints(type.shape)});
    program.device_buffers.push_back(type.bytes());
    transfer("upload", Space::kInput, i, Space::kDevice, i);
    step.operand(i).space = Space::kDevice;
    step.operand(i).location = i;
  }
  program.steps.push_back(step);
  program.outputs = {program.inputs.back()};
  transfer("download", Space::kDevice, step.output().location, Space::kOutput, 0);

  Runner runner(program, device);
  const Tensor& whole = runner.run(buffers)[0];
  Tensor result = whole.view(step.output().shape(), step.output().layout).copy();
  for (const int64_t place : positions(step.output().layout)) {
    whole.ref().set(place, kUntouched);
  }
  require(whole == buffers.back(), "it writes outside its output");
  return result;
}

void require_close(const Case& node, const Tensor& actual, const Tensor& expected) {
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double got = actual.get(i), wanted = expected.get(i);
    const double allowed = node.tolerance * std::max(node.floor, std::abs(wanted));
    require(got == wanted || (std::isfinite(wanted) && std::abs(got - wanted) <= allowed) ||
                (std::isnan(got) && std::isnan(wanted)),
            "element {} is {}, not {}", i, got, wanted);
  }
}

std::vector<Family> gpu_families() {
  std::vector<Family> families = float_shape_families();
  std::ranges::copy(value_families(), std::back_inserter(families));
  std::erase_if(families, [](const Family& f) { return f.name == "LastResorts"; });
  families.push_back({"Others", others});
  return families;
}

}  // namespace edgewise::testing
