#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace edgewise {

/// Element types. The numbers are ONNX's, and containers store them.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

/// Bytes per element.
size_t size_of(DType dtype);

/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType dtype);

bool is_float(DType dtype);

/// The size of a dimension that the caller chooses.
inline constexpr int64_t kDynamic = -1;

/// An input or output of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;

  bool operator==(const TensorInfo&) const = default;
};

/// A dense row-major tensor in someone else's memory, aligned to its element size.
struct TensorView {
  std::string_view name;
  DType dtype = DType::kFloat32;
  std::span<const int64_t> shape;
  const void* data = nullptr;
};

/// A dense row-major tensor that keeps its memory alive. Copies share the elements.
struct OwnedTensor {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::shared_ptr<void> data;

  TensorView view(std::string_view name = {}) const { return {name, dtype, shape, data.get()}; }
};

}  // namespace edgewise
#pragma GCC visibility pop
