#include "backends/cpu/kernel_cases.h"

#include <cmath>
#include "ops/pool.h"

namespace edgewise::testing {

std::vector<Family> shape_families() {
  std::vector<Family> families = float_shape_families();
  for (const auto more :
       {integer_families, breadth_families, chain_families, sparse_families, decoder_families}) {
    std::ranges::copy(more(), std::back_inserter(families));
  }
  return families;
}

Tensor floats(Dice& dice, const Shape& shape, double scale, double offset) {
  Tensor tensor({DType::kFloat32, shape});
  std::generate_n(tensor.data<float>(), tensor.count(),
                  [&] { return static_cast<float>(offset + scale * dice.real(-1, 1)); });
  return tensor;
}

std::vector<Activation> all_activations() {
  std::vector<Activation> list = {
      {Op::kClip, 0, HUGE_VAL}, {Op::kClip, 1, -1}, {Op::kSilu, 1.702F}};
  for (size_t i = 0; i < std::size(kHasStruct<Activation>); ++i) {
    if (!kHasStruct<Activation>[i]) continue;
    const auto kind = static_cast<OpKind>(i);
    if (kind == Op::kClip) {
      list.push_back({kind, 0, 6});
    } else if (kind == Op::kSilu) {
      list.push_back({kind, 1});
    } else {
      list.push_back({kind, 0.1875, 0.5});
    }
  }
  return list;
}

Case weighted_case(Dice& dice, int64_t batch, const Shape& filters, const Shape& image,
                   const Window& window) {
  Shape x = {batch, filters[0] * filters[2]}, w = filters;
  x.append(image);
  for (const Slide& slide : window) w.push_back(slide.size);
  Case node{image.empty() ? Op::kLinear : Op::kConv,
            {floats(dice, x), floats(dice, w, 1 / std::sqrt(element_count(w.from(2)).typical())),
             floats(dice, {filters[0] * filters[1]})}};
  if (!image.empty()) node.op = node.op.with(window);
  return node;
}

Case pool_case(Dice& dice, OpKind op, const Shape& shape, const Window& window) {
  const Tensor x = floats(dice, shape, 1, -0.5);
  ops::Pool pool = ops::Pool::of(op, window);
  pool.ceil_mode = dice.between(0, 1) != 0;
  pool.counts_pads = dice.between(0, 1) != 0;
  return {pool, {x}};
}

}  // namespace edgewise::testing
