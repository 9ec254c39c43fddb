#include "formats/data/raw.h"

#include <algorithm>

#include "base/error.h"

namespace edgewise {
namespace {

TensorType resolve_dynamic_size(const TensorType& expected, int64_t bytes) {
  const auto open = std::count(expected.shape.begin(), expected.shape.end(), kDynamic);
  if (open == 0) return expected;
  require(open == 1, "a .raw file has no shape to complete {}; give --shape, or use .npy",
          to_string(expected));

  TensorType type = expected;
  int64_t& size = *std::find(type.shape.begin(), type.shape.end(), kDynamic);
  size = 1;
  const int64_t step = type.bytes();
  require(step > 0 && bytes % step == 0, "it has {} bytes, but {} takes a multiple of {}", bytes,
          to_string(expected), step);
  size = bytes / step;
  return type;
}

}  // namespace

Tensor decode_raw(const Bytes& file, const TensorType& expected) {
  const auto bytes = static_cast<int64_t>(file.size);
  const TensorType type = resolve_dynamic_size(expected, bytes);
  require(bytes == type.bytes(), "it has {} bytes, but {} takes {}", bytes, to_string(type),
          type.bytes());
  if (bytes == 0) return Tensor(type);
  return Tensor(type, Layout::identity(type.count()), file.data).dense();
}

}  // namespace edgewise
