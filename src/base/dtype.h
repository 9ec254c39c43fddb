#pragma once

#include <array>
#include <optional>

#include "edgewise/tensor.h"

namespace edgewise {

inline constexpr std::array kAllDTypes = {
    DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBfloat16, DType::kInt8,
    DType::kInt16,   DType::kInt32,   DType::kInt64,   DType::kUint8,    DType::kUint16,
    DType::kUint32,  DType::kUint64,  DType::kBool};

/// The codes are ONNX's.
std::optional<DType> dtype_from_code(int64_t code);
/// The same, but throws if there is none.
DType checked_dtype(int64_t code);
inline bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }

// Element `index` of an array of any type and alignment. Conversions follow ONNX's Cast: floats
// truncate towards zero, narrower integers wrap, and anything but zero is true.
double load_float(DType dtype, const void* data, int64_t index);
int64_t load_int(DType dtype, const void* data, int64_t index);
void store_float(DType dtype, void* data, int64_t index, double value);
void store_int(DType dtype, void* data, int64_t index, int64_t value);

}  // namespace edgewise
