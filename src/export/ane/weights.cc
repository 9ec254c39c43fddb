#include "export/ane/ane.h"

#include "legalize/weight_grid.h"

namespace edgewise::ane {
namespace {

/// Rounds each filter of [1, filters, length] to a grid whose step is a float16. Empty if some
/// weight is not finite.
std::optional<WeightGrid> round_to_grid(const Tensor& weights) {
  const Tensor dense = weights.dense();
  const int64_t length = dense.shape()[2];
  WeightGrid grid{Tensor({DType::kInt8, dense.shape()}), {}};
  for (int64_t first = 0; first < dense.count(); first += length) {
    const std::span filter(dense.data<const float>() + first, length);
    float largest = 0;
    for (const float weight : filter) {
      if (!std::isfinite(weight)) return std::nullopt;
      largest = std::max(largest, std::abs(weight));
    }
    // One float16 up, so that the largest weight is still within reach.
    const uint16_t bits = coreml::to_half(largest / INT8_MAX) + 1;
    const auto step = static_cast<float>(load_float(DType::kFloat16, &bits, 0));
    grid.steps.push_back(step);
    std::ranges::transform(filter, grid.integers.data<int8_t>() + first, [step](float weight) {
      return static_cast<int8_t>(std::lrint(weight / step));
    });
  }
  return grid;
}

}  // namespace

void store_weights_as_int8(Program& program, bool may_round) {
  std::vector<Operation> operations;
  for (Operation op : program.operations) {
    if ((op.type == "conv" || op.type == "linear") && program.is_constant(op.operands[1].var) &&
        !program.is_float32(op)) {
      coreml::Var& weights = op.operands[1].var;
      const TensorType type = program.type(weights);
      const Layout all = Layout::identity(type.count());
      const int64_t count = type.shape[0];
      const Tensor filters =
          coreml::converted(*program.variables[weights].constant, DType::kFloat32)
              .view({1, count, type.count() / count}, all);
      std::optional<WeightGrid> grid = find_weight_grid(filters);
      if (!grid && may_round) grid = round_to_grid(filters);
      if (grid) {
        const auto constant = [&](DType dtype, const Tensor& tensor) {
          return program.add_variable({dtype, tensor.shape()}, tensor);
        };
        weights = program.add_variable(type);
        operations.push_back(
            {"constexpr_affine_dequantize",
             {{"quantized_data", constant(DType::kInt8, grid->integers.view(type.shape, all))},
              {"zero_point", constant(DType::kInt8, Tensor({DType::kInt8, {count}}))},
              {"scale", constant(DType::kFloat16, Tensor::of_floats({count}, grid->steps))}},
             {{"axis", 0}},
             weights,
             op.source});
      }
    }
    operations.push_back(std::move(op));
  }
  program.operations = std::move(operations);
}

}  // namespace edgewise::ane
