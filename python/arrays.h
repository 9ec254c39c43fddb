// NumPy arrays as tensors, and back.
#pragma once

#include <array>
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

/// From a NumPy array or scalar for the input `name`. An array is copied only if it is strided,
/// misaligned or in the other byte order. Destroy it with the GIL.
OwnedTensor from_numpy(std::string_view name, nb::handle value);
/// The array shares the tensor's memory.
nb::object to_numpy(const NamedTensor& output);
std::vector<TensorView> views_of(const std::vector<NamedTensor>& tensors);

/// The memory for one output of a session. It takes back a block that Python has let go of, since
/// results of many sizes would bloat the heap. It needs no GIL.
class OutputMemory {
 public:
  /// The tensor is not cleared.
  NamedTensor allocate(const TensorInfo& info);

 private:
  struct Block {
    std::shared_ptr<void> data;
    size_t bytes = 0;
  };

  /// A caller often holds one result while it asks for the next.
  std::array<Block, 2> blocks_;
};

}  // namespace edgewise::python
