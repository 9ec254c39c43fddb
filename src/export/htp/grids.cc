// A stated grid is kept unsigned, with the zero points of a signed type shifted to fit.
#include "export/htp/rewrites.h"
#include "legalize/decompose.h"
#include "legalize/weight_grid.h"

namespace edgewise::htp {
namespace {

int64_t middle(int bits) { return int64_t{1} << (bits - 1); }

/// `dense` has as many equal parts as the grid has scales.
bool lies_on(const Tensor& dense, const Quantization& grid) {
  const int64_t length = dense.count() / std::ssize(grid.scales);
  const float* value = dense.data<float>();
  for (size_t part = 0; part < grid.scales.size(); ++part) {
    const auto scale = static_cast<float>(grid.scales[part]);
    const auto lowest = static_cast<float>(-grid.zero_points[part]);
    const float highest = lowest + static_cast<float>(2 * middle(grid.bits) - 1);
    for (const float* end = value + length; value != end; ++value) {
      const float steps = std::rint(*value / scale);
      if (steps * scale != *value || steps < lowest || steps > highest) return false;
    }
  }
  return true;
}

std::optional<Quantization> grid_from(const Tensor& scales, const Tensor* zero_points, DType dtype,
                                      bool is_packed) {
  const int bits = is_packed ? 4 : 8 * static_cast<int>(size_of(dtype));
  const bool is_signed = dtype == DType::kInt8 || dtype == DType::kInt16;
  if (bits > 16 || scales.count() == 0 ||
      (zero_points != nullptr && zero_points->count() != scales.count())) {
    return std::nullopt;
  }
  Quantization grid{scales.floats(),
                    zero_points != nullptr ? zero_points->ints() : Ints(scales.count()), 1, bits};
  for (int64_t& zero_point : grid.zero_points) zero_point += is_signed ? middle(bits) : 0;
  const bool is_usable = std::ranges::all_of(grid.scales, [](double scale) { return scale > 0; });
  return is_usable ? std::optional(grid) : std::nullopt;
}

}  // namespace

std::vector<Quantization> stated_grids(const onnx::Model& model) {
  std::map<std::string_view, const Tensor*> constants;
  for (const auto& [name, tensor] : model.initializers) constants[name] = &tensor;
  std::vector<Quantization> grids;
  for (const onnx::Node& node : model.nodes) {
    if (node.outputs.empty()) continue;
    const auto constant = [&](size_t i) {
      const auto found = i < node.inputs.size() ? constants.find(node.inputs[i]) : constants.end();
      return found == constants.end() ? nullptr : found->second;
    };
    if (node.op == "Constant" && node.tensor_attributes.contains("value")) {
      constants[node.outputs[0]] = &node.tensor_attributes.at("value");
    }
    if (node.op == "Identity" && constant(0) != nullptr) constants[node.outputs[0]] = constant(0);

    const bool is_layer =
        node.op == "QLinearConv" || node.op == "QLinearMatMul" || node.op == "QGemm";
    if (!is_layer && node.op != "QuantizeLinear" && node.op != "DequantizeLinear") continue;
    const size_t first = is_layer ? 3 : 0;
    const Tensor *values = constant(first), *scales = constant(first + 1),
                 *zero_points = constant(first + 2);
    if (values == nullptr || scales == nullptr) continue;
    const size_t typed = zero_points != nullptr ? first + 2 : first;
    const DType dtype =
        is_float(constant(typed)->dtype()) ? DType::kUint8 : constant(typed)->dtype();
    if (auto grid =
            grid_from(*scales, zero_points, dtype, model.packed.contains(node.inputs[typed]))) {
      grids.push_back(std::move(*grid));
    }
  }
  return grids;
}

std::optional<Quantization> grid_of_weights(const Tensor& weights,
                                            std::span<const Quantization> stated) {
  const Tensor dense = weights.dense();
  const int64_t filters = weights.shape()[0] * weights.shape()[1];
  for (const Quantization& grid : stated) {
    const int64_t count = std::ssize(grid.scales);
    const bool is_symmetric = std::ranges::count(grid.zero_points, middle(grid.bits)) == count;
    const bool is_legal = is_symmetric ? count == 1 || count == filters
                                       : count == 1 && grid.bits == 8 && grid.zero_points[0] > 0;
    if (!is_legal || !lies_on(dense, grid)) continue;
    return is_symmetric ? Quantization{grid.scales, Ints(count), 1, grid.bits} : grid;
  }

  const std::optional<WeightGrid> found = find_weight_grid(dense);
  if (!found) return std::nullopt;
  // A filter of zeros has no step of its own.
  const float widest = std::max(std::ranges::max(found->steps), 1e-6F);
  Quantization grid{{}, Ints(filters), 1, 8};
  grid.scales.reserve(filters);
  for (const float step : found->steps) grid.scales.push_back(step == 0 ? widest : step);
  return std::ranges::min(grid.scales) > 0 ? std::optional(grid) : std::nullopt;
}

std::optional<Quantization> grid_of_operand(const Tensor& operand, int bits,
                                            std::span<const Quantization> stated) {
  // Each value that it stores is looked at once.
  const auto [all, distinct] = all_and_distinct(operand.layout());
  const Tensor dense =
      operand.view(distinct, Layout::strided(distinct, row_major_strides(all))).dense();
  for (const Quantization& grid : stated) {
    if (grid.bits == bits && grid.scales.size() == 1 && lies_on(dense, grid)) return grid;
  }
  const std::optional<double> value = operand.uniform_value();
  if (!value || (*value != 0 && !std::isnormal(static_cast<float>(*value / middle(bits)))))
    return std::nullopt;
  const double scale = *value == 0 ? 1 : std::abs(*value) / static_cast<double>(middle(bits));
  return Quantization{{scale}, {*value < 0 ? middle(bits) : 0}, 0, bits};
}

std::optional<Quantization> grid_of_bias(const Tensor& bias, float input_scale,
                                         const Quantization& weights) {
  Quantization grid{weights.scales, Ints(weights.scales.size()), 0, 32};
  for (double& scale : grid.scales) scale = input_scale * static_cast<float>(scale);
  for (int64_t i = 0; i < bias.count(); ++i) {
    const auto scale = static_cast<float>(grid.scales[i % std::ssize(grid.scales)]);
    if (!std::isnormal(scale) || !(std::abs(bias.get(i) / scale) < 0x1p31)) return std::nullopt;
  }
  return grid;
}

}  // namespace edgewise::htp
