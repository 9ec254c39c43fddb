#include "base/shape.h"

#include <numeric>

namespace edgewise {

int64_t element_count(std::span<const int64_t> shape) {
  int64_t nonzero_product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", to_string(shape));
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(nonzero_product, size, &nonzero_product) ||
               nonzero_product > kMaxElements) {
      fail<UnsupportedError>("shape {} is too large: the limit is {} elements", to_string(shape),
                             kMaxElements);
    }
  }
  return empty ? 0 : nonzero_product;
}

Size element_count(std::span<const Size> shape) {
  Size product = 1;
  int64_t nonzero_product = 1;
  for (const Size size : shape) {
    if (size < 0) fail("shape {} has a negative size", to_string(shape));
    if (__builtin_mul_overflow(nonzero_product, std::max<int64_t>(size.typical(), 1),
                               &nonzero_product) ||
        nonzero_product > kMaxElements) {
      return element_count(typical(shape));  // It throws.
    }
    product *= size;
  }
  return product;
}

bool is_open(std::span<const Size> sizes) { return std::ranges::any_of(sizes, &Size::is_open); }

std::vector<int64_t> typical(std::span<const Size> sizes) {
  std::vector<int64_t> values(sizes.size());
  std::ranges::transform(sizes, values.begin(), &Size::typical);
  return values;
}

bool agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, {}, &Size::typical, &Size::typical) &&
         std::ranges::equal(a, b, [](Size x, Size y) { return agree(x, y); });
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Dims all_axes(size_t rank) {
  Dims axes(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims channels_last_order(size_t rank) {
  Dims order = all_axes(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Dims inverse_permutation(const Dims& order) {
  Dims inverse(order.size(), 0);
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

bool advance(Dims& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::string to_string(std::span<const int64_t> shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size == kDynamic ? "?" : std::to_string(size);
  }
  return text + "]";
}

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

}  // namespace edgewise
