// NumPy arrays as tensors, and back.
#pragma once

#include "arguments.h"

namespace edgewise::python {

struct NamedTensor {
  std::string name;
  OwnedTensor tensor;
};

/// Looks up what the rest of this file needs from NumPy. Call it once, first.
void import_numpy();

/// The numpy.dtype for the tensor `name`. Throws UnsupportedError if NumPy has none.
nb::object numpy_dtype(std::string_view name, DType dtype);

/// From a mapping of names to NumPy arrays or scalars, which an error calls `name`. An array is
/// copied only if it is strided, misaligned or in the other byte order. Destroy them with the GIL.
std::vector<NamedTensor> from_numpy(nb::handle inputs, std::string_view name);
std::vector<TensorView> views_of(const std::vector<NamedTensor>& tensors);

/// Memory for a result, which is not cleared. It needs no GIL.
NamedTensor allocate_output(const TensorInfo& info);
/// An array that shares the memory.
nb::object to_numpy(const NamedTensor& output);

}  // namespace edgewise::python
