#include "backends/cpu/kernel_cases.h"

#include <cmath>

namespace edgewise::testing {

std::vector<Family> shape_families() {
  std::vector<Family> families = float_shape_families();
  for (const auto more : {integer_families, breadth_families, chain_families, sparse_families}) {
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
  std::vector<Activation> list = {{"Clip", 0, HUGE_VAL}, {"Clip", 1, -1}, {"Silu", 1.702F}};
  for (const std::string_view name : activation_names()) {
    if (name == "Clip") {
      list.push_back({name, 0, 6});
    } else if (name == "Silu") {
      list.push_back({name, 1});
    } else {
      list.push_back({name, 0.1875, 0.5});
    }
  }
  return list;
}

Case weighted_case(Dice& dice, int64_t batch, const Shape& filters, const Shape& image,
                   const Window& window) {
  Shape x = {batch, filters[0] * filters[2]}, w = filters;
  x.append(image);
  for (const Slide& slide : window) w.push_back(slide.size);
  Case node{image.empty() ? "Linear" : "Conv",
            {floats(dice, x), floats(dice, w, 1 / std::sqrt(element_count(w.from(2)))),
             floats(dice, {filters[0] * filters[1]})}};
  if (!image.empty()) write_window(window, node.attributes);
  return node;
}

Case pool_case(Dice& dice, std::string op, const Shape& shape, const Window& window) {
  Ints sizes;
  for (const Slide& slide : window) sizes.push_back(slide.size);
  Case node{std::move(op),
            {floats(dice, shape, 1, -0.5)},
            {{"kernel_shape", sizes},
             {"ceil_mode", dice.between(0, 1)},
             {"count_include_pad", dice.between(0, 1)}}};
  write_window(window, node.attributes);
  return node;
}

}  // namespace edgewise::testing
