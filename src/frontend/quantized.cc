#include "frontend/quantized.h"

#include <cmath>
#include <numeric>

#include "frontend/spelling.h"
#include "ops/quantized.h"

namespace edgewise::onnx {
namespace {

/// Calls `visit` with a zero of the C++ type for `dtype`.
template <typename Visit>
void with_stored_type(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kUint8:  return visit(uint8_t{});
    case DType::kInt8:   return visit(int8_t{});
    case DType::kUint16: return visit(uint16_t{});
    case DType::kInt16:  return visit(int16_t{});
    case DType::kInt32:  return visit(int32_t{});
    default:             fail("{} is not a quantized type", name_of(dtype));
  }
  // clang-format on
}

/// What a value is quantized to.
struct Target {
  DType dtype;
  double lowest;
  double highest;
};

Target target_for(int64_t element_type) {
  if (element_type == kUint4) return {DType::kUint8, 0, 15};
  if (element_type == kInt4) return {DType::kInt8, -8, 7};
  const std::optional<DType> dtype = dtype_from_code(element_type);
  if (dtype == DType::kUint8) return {*dtype, 0, UINT8_MAX};
  if (dtype == DType::kInt8) return {*dtype, INT8_MIN, INT8_MAX};
  if (dtype == DType::kUint16) return {*dtype, 0, UINT16_MAX};
  if (dtype == DType::kInt16) return {*dtype, INT16_MIN, INT16_MAX};
  fail("it cannot quantize to ONNX element type {}", element_type);
}

/// A scale or a zero point, repeated to `shape`.
ValueId spread(Builder& b, ValueId parameter, const Grid& grid, const Shape& shape) {
  const TensorType& type = b.type(parameter);
  if (type.count() == 1) return b.broadcast(b.reshape(parameter, {}), shape);
  if (grid.block_size == 0 && type.rank() > 1) return b.broadcast(parameter, shape);

  const size_t axis = checked_axis(grid.axis, shape.size());
  if (grid.block_size == 0) {
    require(type.count() == shape[axis], "it has {} scales or zero points for {} channels",
            type.count(), shape[axis]);
    return b.broadcast(along(b, parameter, axis, shape.size()), shape);
  }

  require(grid.block_size > 0, "block_size {} is out of range", grid.block_size);
  const int64_t block = std::clamp<int64_t>(shape[axis], 1, grid.block_size);
  Shape blocks = shape;
  blocks[axis] = ceil_div(shape[axis], block);
  if (type.shape != blocks) {
    fail("blocks of {} need scales and zero points of shape {}, not {}", grid.block_size,
         to_string(blocks), to_string(type.shape));
  }
  const int64_t outer = element_count(blocks.before(axis + 1));
  const int64_t inner = element_count(blocks.from(axis + 1));
  blocks[axis] *= block;
  const ValueId whole = b.broadcast(b.reshape(parameter, {outer, 1, inner}), {outer, block, inner});
  return b.slice(b.reshape(whole, blocks), axis, 0, shape[axis]);
}

bool is_known(const Builder& b, ValueId x) { return b.graph().constant(x) != nullptr; }

bool is_known_float32(const Builder& b, const Grid& grid) {
  return b.dtype(grid.scale) == DType::kFloat32 && is_known(b, grid.scale) &&
         (!grid.zero_point || is_known(b, *grid.zero_point));
}

/// The grid as a primitive's attributes, if they can hold it.
std::optional<Affine> per_tensor(const Builder& b, const Grid& grid) {
  const Graph& graph = b.graph();
  if (!is_known_float32(b, grid) || b.type(grid.scale).count() != 1 ||
      (grid.zero_point && b.type(*grid.zero_point).count() != 1)) {
    return std::nullopt;
  }
  return Affine{
      static_cast<float>(graph.constant(grid.scale)->get(0)),
      static_cast<int32_t>(grid.zero_point ? graph.constant(*grid.zero_point)->get_int(0) : 0)};
}

/// result[i] = convert(x[i], its scale, its zero point), for constants. Weights are too large for
/// the reference to do this.
template <typename From, typename To, typename Convert>
ValueId fold(Builder& b, ValueId x, const Grid& grid, DType to, const Convert& convert) {
  const Shape& shape = b.shape(x);
  const auto spread_out = [&](ValueId parameter, DType dtype) {
    const ValueId dense = b.constant(b.graph().constant(b.cast(parameter, dtype))->dense());
    return *b.graph().constant(spread(b, dense, grid, shape));
  };
  const Tensor scales = spread_out(grid.scale, DType::kFloat32);
  const Tensor zeros =
      spread_out(grid.zero_point.value_or(b.filled({DType::kInt32, {}}, 0)), DType::kInt32);
  const Tensor input = b.graph().constant(x)->dense();
  const Tensor result({to, shape});

  // Within a run, the scale and the zero point each move by a fixed stride.
  const auto innermost = [](const Tensor& tensor) {
    return tensor.layout().modes().empty() ? Mode{} : tensor.layout().modes().back();
  };
  const Mode scale_mode = innermost(scales), zero_mode = innermost(zeros);
  const int64_t run = std::gcd(scale_mode.extent, zero_mode.extent);
  for (int64_t first = 0; first < result.count(); first += run) {
    const auto* scale =
        reinterpret_cast<const float*>(scales.storage()) + scales.layout().at(first);
    const auto* zero = reinterpret_cast<const int32_t*>(zeros.storage()) + zeros.layout().at(first);
    const From* from = input.data<From>() + first;
    To* into = result.data<To>() + first;
    for (int64_t i = 0; i < run; ++i) {
      into[i] = convert(from[i], scale[i * scale_mode.stride], zero[i * zero_mode.stride]);
    }
  }
  return b.constant(result);
}

ValueId fold_dequantize(Builder& b, ValueId x, const Grid& grid) {
  ValueId result = 0;
  with_stored_type(b.dtype(x), [&]<typename Stored>(Stored) {
    result = fold<Stored, float>(b, x, grid, DType::kFloat32,
                                 [](int64_t stored, float scale, int32_t zero_point) {
                                   return static_cast<float>(stored - zero_point) * scale;
                                 });
  });
  return result;
}

ValueId fold_quantize(Builder& b, ValueId x, const Grid& grid, const Target& target) {
  ValueId result = 0;
  with_stored_type(target.dtype, [&]<typename Stored>(Stored) {
    result = fold<float, Stored>(
        b, x, grid, target.dtype, [&](float real, float scale, int32_t zero_point) {
          const double stored = double{std::rint(real / scale)} + zero_point;
          return static_cast<Stored>(stored > target.lowest ? std::min(stored, target.highest)
                                                            : target.lowest);
        });
  });
  return result;
}

/// The zero points as floats, repeated to `shape`.
ValueId spread_zero_points(Builder& b, const Grid& grid, const Shape& shape) {
  return spread(b, b.cast(*grid.zero_point, DType::kFloat32), grid, shape);
}

ValueId add_dequantize(Builder& b, ValueId x, const Affine& affine) {
  return b.add(ops::Dequantize{affine}, {x});
}

}  // namespace

ValueId dequantize(Builder& b, ValueId x, const Grid& grid) {
  with_stored_type(b.dtype(x), [](auto) {});
  require(is_float(b.dtype(grid.scale)), "the scale must be a float");
  require(!grid.zero_point || b.dtype(*grid.zero_point) == b.dtype(x),
          "the zero point must be {}, like its tensor", name_of(b.dtype(x)));
  if (is_known(b, x) && is_known_float32(b, grid)) return fold_dequantize(b, x, grid);
  const bool is_narrow = b.dtype(x) != DType::kInt32;
  if (const auto affine = per_tensor(b, grid); affine && is_narrow) {
    return add_dequantize(b, x, *affine);
  }

  const Shape& shape = b.shape(x);
  ValueId y = is_narrow ? add_dequantize(b, x, {}) : b.cast(x, DType::kFloat32);
  if (grid.zero_point) y = b.add(Op::kSub, {y, spread_zero_points(b, grid, shape)});
  y = b.add(Op::kMul, {y, spread(b, b.cast(grid.scale, DType::kFloat32), grid, shape)});
  return b.cast(y, b.dtype(grid.scale));
}

ValueId quantize(Builder& b, ValueId x, const Grid& grid, int64_t element_type) {
  const Target target = target_for(element_type);
  require(is_float(b.dtype(grid.scale)), "the scale must be a float");
  x = b.cast(x, b.dtype(grid.scale));
  if (is_known(b, x) && is_known_float32(b, grid)) return fold_quantize(b, x, grid, target);

  Affine affine;
  if (const std::optional<Affine> fixed = per_tensor(b, grid)) {
    affine = *fixed;
  } else {
    const Shape& shape = b.shape(x);
    x = b.add(Op::kDiv, {x, spread(b, grid.scale, grid, shape)});
    x = b.activate(b.cast(x, DType::kFloat32), {Op::kRound});
    if (grid.zero_point) x = b.add(Op::kAdd, {x, spread_zero_points(b, grid, shape)});
  }
  if (is_4_bit(element_type)) {
    const auto real = [&](double stored) { return (stored - affine.zero_point) * affine.scale; };
    x = b.activate(x, {Op::kClip, real(target.lowest), real(target.highest)});
  }
  return b.add(ops::Quantize{affine, target.dtype}, {x});
}

}  // namespace edgewise::onnx
