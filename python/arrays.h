#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "edgewise/tensor.h"

namespace edgewise::python {

namespace nb = nanobind;

/// Looks up what the rest of this file needs from NumPy. Call it once, first.
void import_numpy();

/// The numpy.dtype for a tensor. Throws Error if NumPy has none.
nb::object numpy_dtype(const TensorInfo& tensor);

/// A NumPy array or scalar, kept alive for a run. It is copied only if a TensorView cannot
/// describe it: when it is strided, misaligned or in the other byte order.
class InputArray {
 public:
  InputArray(std::string name, nb::handle value);

  TensorView view() const { return {name_, dtype_, shape_, data_}; }

 private:
  /// Points at the elements of `array`, or returns false if they need a copy.
  bool borrow(nb::handle array);

  std::string name_;
  DType dtype_ = DType::kFloat32;
  std::vector<int64_t> shape_;
  const void* data_ = nullptr;
  nb::object owner_;
};

/// Memory for one result. Only to_numpy() needs the GIL.
class OutputArray {
 public:
  explicit OutputArray(TensorInfo info);

  const std::string& name() const { return info_.name; }
  void* data() const { return data_.get(); }

  /// Hands the memory over to a new array.
  nb::object to_numpy() &&;

 private:
  struct Free {
    void operator()(void* data) const { std::free(data); }
  };

  TensorInfo info_;
  std::unique_ptr<void, Free> data_;
};

}  // namespace edgewise::python
