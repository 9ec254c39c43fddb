#pragma once

#include "ops/custom.h"

namespace edgewise::testing {

/// The position of the element that has the row-major index `index`.
inline int64_t position_of(const auto& operand, int64_t index) {
  int64_t position = 0;
  for (size_t axis = operand.rank(); axis-- > 0; index /= operand.shape()[axis]) {
    position += index % operand.shape()[axis] * operand.strides()[axis];
  }
  return position;
}

/// For one or two inputs, and one output.
inline constexpr const char* kRampSource = R"(
  int position_of(int operand, int index, NODE) {
    int position = 0;
    for (int axis = INPUT_RANK(operand); axis-- > 0; index /= INPUT_SIZE(operand, axis)) {
      position += index % INPUT_SIZE(operand, axis) * INPUT_STRIDE(operand, axis);
    }
    return position;
  }

  void compute(int part, NODE) {
    float sum = LOAD(0, position_of(0, part, NODE_ARGUMENTS));
  #if INPUT_COUNT > 1
    sum += LOAD(1, position_of(1, part, NODE_ARGUMENTS));
  #endif
  #ifdef attribute_slope
    sum += ATTRIBUTE(slope) * part;
  #else
    sum += 0.01f * part;
  #endif
    STORE(0, position_of(INPUT_COUNT, part, NODE_ARGUMENTS), sum);
  })";

/// An operator whose results depend on where each element is. Output k is the sum of the inputs
/// that are not empty, plus (k + 1) * `slope` times the element's row-major index.
inline CustomOp ramp_op(std::string name, ew_layout layouts) {
  return {.name = std::move(name),
          .infer =
              [](const CustomNode& node) {
                return std::vector(node.integer("outputs", 1), node.input(0).type());
              },
          .layouts = layouts,
          .parts = [](const CustomNode& node) { return node.output(0).count(); },
          .run =
              [layouts](const CustomNode& node, int64_t first, int64_t end) {
                require((node.layout() & layouts) != 0, "it is given a layout that it refuses");
                for (int64_t i = first; i < end; ++i) {
                  double sum = 0;
                  for (size_t k = 0; k < node.input_count(); ++k) {
                    const auto x = node.input(k);
                    if (x.count() == 0) continue;
                    sum += static_cast<const float*>(x.data())[position_of(x, i)];
                  }
                  for (size_t k = 0; k < node.raw().output_count; ++k) {
                    const auto y = node.output(k);
                    sum += node.real("slope", 0.01) * static_cast<double>(i);
                    static_cast<float*>(y.data())[position_of(y, i)] = static_cast<float>(sum);
                  }
                }
              },
          .opencl = kRampSource};
}

inline constexpr std::array<ew_layout, 4> kLayoutSets = {
    EW_ROW_MAJOR, EW_CHANNELS_LAST, EW_ROW_MAJOR | EW_CHANNELS_LAST, EW_STRIDED};

/// A node of ramp_op(), which this registers if need be.
inline ops::Custom ramp(ew_layout layouts, const Attributes& own = {}) {
  const std::string name = fmt::format("test.Ramp{}", layouts);
  if (!custom::is_registered(name)) register_op(ramp_op(name, layouts));
  return {name, own};
}

}  // namespace edgewise::testing
