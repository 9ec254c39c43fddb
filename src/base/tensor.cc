#include "base/tensor.h"

#include <cstdlib>
#include <cstring>

#include "base/strided_copy.h"

namespace edgewise {
namespace {

std::shared_ptr<const std::byte> allocate_zeroed(int64_t bytes) {
  void* memory = std::calloc(std::max<int64_t>(bytes, 1), 1);
  require<SystemError>(memory != nullptr, "out of memory for a tensor of {} bytes", bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* p) { std::free(p); }};
}

}  // namespace

Tensor::Tensor(const TensorType& type)
    : Tensor(type, Layout::identity(type.count()), allocate_zeroed(type.bytes())) {}

Tensor::Tensor(const TensorType& type, const Layout& layout,
               std::shared_ptr<const std::byte> storage)
    : type_(type), layout_(layout), storage_(std::move(storage)) {}

Tensor Tensor::of_floats(const Shape& shape, std::span<const float> values) {
  Tensor tensor({DType::kFloat32, shape});
  std::copy_n(values.begin(), tensor.count(), tensor.data<float>());
  return tensor;
}

Tensor Tensor::of_ints(const Shape& shape, std::span<const int64_t> values) {
  Tensor tensor({DType::kInt64, shape});
  std::copy_n(values.begin(), tensor.count(), tensor.data<int64_t>());
  return tensor;
}

Tensor Tensor::filled(const TensorType& type, double value) {
  const Tensor scalar({type.dtype, {}});
  scalar.ref().set(0, value);
  return scalar.view(type.shape, Layout({Mode{type.count(), 0}}));
}

std::vector<double> Tensor::floats() const {
  check_expansion(*this, count());
  std::vector<double> values(count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = get(static_cast<int64_t>(i));
  return values;
}

std::vector<int64_t> Tensor::ints() const {
  check_expansion(*this, count());
  std::vector<int64_t> values(count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = get_int(static_cast<int64_t>(i));
  return values;
}

std::optional<double> Tensor::uniform_value() const {
  if (layout_.end_position() - layout_.first_position() != 1) return std::nullopt;
  return load_float(dtype(), storage(), layout_.offset());
}

Tensor Tensor::view(const Shape& shape, const Layout& view) const {
  const std::optional<Layout> composed = layout_.through(view);
  if (composed) return {{dtype(), shape}, *composed, storage_};
  return {{dtype(), shape}, view, dense().storage_};
}

Tensor Tensor::dense() const {
  const bool aligned = reinterpret_cast<uintptr_t>(storage()) % size_of(dtype()) == 0;
  return layout_.is_identity() && aligned ? *this : copy();
}

Tensor Tensor::copy() const {
  Tensor result(type_);
  copy_strided(result.ref().data, result.layout_, storage(), layout_, size_of(dtype()));
  return result;
}

bool Tensor::operator==(const Tensor& other) const {
  if (type_ != other.type_) return false;
  if (storage_ == other.storage_ && layout_ == other.layout_) return true;
  return std::memcmp(dense().storage(), other.dense().storage(), type_.bytes()) == 0;
}

}  // namespace edgewise
