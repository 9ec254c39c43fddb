#pragma once

#include "base/dtype.h"
#include "base/layout.h"

namespace edgewise {

/// Dense row-major elements in someone else's memory, with plain access for any element type.
struct TensorRef : TensorType {
  void* data = nullptr;

  void* address(int64_t index) const { return static_cast<char*>(data) + index * size_of(dtype); }
  double get(int64_t index) const { return load_float(dtype, data, index); }
  int64_t get_int(int64_t index) const { return load_int(dtype, data, index); }
  void set(int64_t index, double value) const { store_float(dtype, data, index, value); }
  void set_int(int64_t index, int64_t value) const { store_int(dtype, data, index, value); }
};

/// A tensor that shares its storage, so views of weights are free. The storage may be a mapped
/// file, unaligned. It is filled when created and never changed afterwards.
class Tensor {
 public:
  Tensor() : Tensor(TensorType{DType::kFloat32, {0}}) {}
  /// Dense, aligned and zeroed.
  explicit Tensor(const TensorType& type);
  Tensor(const TensorType& type, const Layout& layout, std::shared_ptr<const std::byte> storage);

  static Tensor of_floats(const Shape& shape, std::span<const float> values);
  static Tensor of_ints(const Shape& shape, std::span<const int64_t> values);
  /// One stored value, broadcast.
  static Tensor filled(const TensorType& type, double value);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  Size count() const { return layout_.count(); }
  const Layout& layout() const { return layout_; }
  /// Position 0 of layout().
  const std::byte* storage() const { return storage_.get(); }

  /// Elements by row-major index.
  double get(int64_t index) const { return load_float(dtype(), storage(), layout_.at(index)); }
  int64_t get_int(int64_t index) const { return load_int(dtype(), storage(), layout_.at(index)); }
  std::vector<double> floats() const;
  std::vector<int64_t> ints() const;
  /// The value, if one stored element is all there is.
  std::optional<double> uniform_value() const;

  /// Shares the storage where it can.
  Tensor view(const Shape& shape, const Layout& view) const;
  /// Other elements of the same storage.
  Tensor restrided(const Shape& shape, const Layout& layout) const {
    return {{dtype(), shape}, layout, storage_};
  }
  /// Row-major and aligned: this tensor if it is that already, or else a copy.
  Tensor dense() const;
  /// Row-major, aligned and not yet shared, so the caller may still change it.
  Tensor copy() const;
  /// Requires a dense tensor.
  TensorRef ref() const { return {type_, const_cast<std::byte*>(storage())}; }
  template <typename T>
  T* data() const {
    return static_cast<T*>(ref().data);
  }

  /// Same type and same bits, however they are stored.
  bool operator==(const Tensor& other) const;

 private:
  TensorType type_;
  Layout layout_;
  std::shared_ptr<const std::byte> storage_;
};

/// A few bytes of a model can describe a constant of any size. Compiling writes out at most this
/// many elements of one, unless the model stores a fair share of them.
inline constexpr int64_t kMaxExpansion = int64_t{1} << 28;

/// How many elements `tensor` keeps in memory. A broadcast has fewer than it shows.
inline int64_t stored_elements(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  return std::min(tensor.count().typical(),
                  (layout.end_position() - layout.first_position()).typical());
}

inline bool expands_too_far(int64_t stored, int64_t count) {
  return count > kMaxExpansion && count / 64 > stored;
}

/// Throws if writing out `count` elements from `tensor` passes the limit.
inline void check_expansion(const Tensor& tensor, int64_t count) {
  if (count <= kMaxExpansion || !expands_too_far(stored_elements(tensor), count)) return;
  fail<UnsupportedError>(
      "a constant {} is too large to expand from {} stored value(s): the limit is {} elements",
      to_string(tensor.type()), stored_elements(tensor), kMaxExpansion);
}

}  // namespace edgewise
