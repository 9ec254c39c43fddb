#include "formats/data/tensor_data.h"

namespace edgewise {

Tensor borrow_tensor(const TensorView& view) {
  const TensorType type{view.dtype, Shape(view.shape)};
  const auto* elements = static_cast<const std::byte*>(view.data);
  return {type, Layout::identity(type.count()), {std::shared_ptr<void>(), elements}};
}

OwnedTensor share_tensor(const Tensor& tensor) {
  const auto dense = std::make_shared<Tensor>(tensor.dense());
  const Shape& shape = dense->shape();
  return {dense->dtype(), {shape.begin(), shape.end()}, {dense, dense->data<void>()}};
}

std::string type_name(DType dtype, std::span<const int64_t> shape) {
  return std::string(name_of(dtype)) + to_string(shape);
}

std::span<const std::byte> bytes_in(const TensorView& tensor) {
  return {static_cast<const std::byte*>(tensor.data),
          element_count(tensor.shape) * size_of(tensor.dtype)};
}

OwnedTensor zero_tensor(DType dtype, std::span<const int64_t> shape) {
  return share_tensor(Tensor({dtype, Shape(shape)}));
}

OwnedTensor copy_tensor(const TensorView& tensor) {
  return share_tensor(borrow_tensor(tensor).copy());
}

OwnedTensor transpose_tensor(const TensorView& tensor, std::span<const int64_t> order) {
  const Shape shape(tensor.shape);
  require<InputError>(std::ranges::is_permutation(order, all_axes(shape.size())),
                      "{} is not an order of the axes of {}", to_string(order), to_string(shape));
  const Dims axes(order);
  return share_tensor(
      borrow_tensor(tensor).view(permuted(shape, axes), Layout::transpose(shape, axes)).copy());
}

double get_element(const TensorView& tensor, int64_t index) {
  return load_float(tensor.dtype, tensor.data, index);
}

void set_element(OwnedTensor& tensor, int64_t index, double value) {
  store_float(tensor.dtype, tensor.data.get(), index, value);
}

}  // namespace edgewise
