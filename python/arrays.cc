#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text.h"

namespace edgewise::python {
namespace {

using Kind = nb::dlpack::dtype_code;

/// The types that both Edgewise and NumPy have.
constexpr std::array<std::pair<DType, Kind>, 12> kKinds = {{
    {DType::kFloat16, Kind::Float},
    {DType::kFloat32, Kind::Float},
    {DType::kFloat64, Kind::Float},
    {DType::kInt8, Kind::Int},
    {DType::kInt16, Kind::Int},
    {DType::kInt32, Kind::Int},
    {DType::kInt64, Kind::Int},
    {DType::kUint8, Kind::UInt},
    {DType::kUint16, Kind::UInt},
    {DType::kUint32, Kind::UInt},
    {DType::kUint64, Kind::UInt},
    {DType::kBool, Kind::Bool},
}};

/// Never released: static destructors run after the interpreter has gone.
struct {
  nb::handle module;
  nb::handle array_types;  // (ndarray, generic), for isinstance().
  nb::handle dtype_codes;  // numpy.dtype, in native byte order, to DType.
} numpy;

Kind kind_of(const TensorInfo& tensor) {
  const auto* entry = std::ranges::find(kKinds, tensor.dtype, &std::pair<DType, Kind>::first);
  require(entry != kKinds.end(), "'{}' is {}, which NumPy lacks; cast it inside the model",
          tensor.name, name_of(tensor.dtype));
  return entry->second;
}

nb::object to_numpy_dtype(DType dtype) {
  return numpy.module.attr("dtype")(name_to_python(name_of(dtype)));
}

std::optional<DType> from_numpy_dtype(nb::handle dtype) {
  const nb::handle code = PyDict_GetItem(numpy.dtype_codes.ptr(), dtype.ptr());
  if (!code.is_valid()) return std::nullopt;
  return static_cast<DType>(nb::cast<int>(code));
}

}  // namespace

void import_numpy() {
  numpy.module = nb::module_::import_("numpy").release();
  numpy.array_types =
      nb::make_tuple(numpy.module.attr("ndarray"), numpy.module.attr("generic")).release();
  numpy.dtype_codes = nb::dict().release();
  for (const auto& [dtype, kind] : kKinds) {
    numpy.dtype_codes[to_numpy_dtype(dtype)] = static_cast<int>(dtype);
  }
}

nb::object numpy_dtype(const TensorInfo& tensor) {
  kind_of(tensor);
  return to_numpy_dtype(tensor.dtype);
}

InputArray::InputArray(std::string name, nb::handle value) : name_(std::move(name)) {
  if (!nb::isinstance(value, numpy.array_types)) {
    fail<InputError>("input '{}' must be a NumPy array, not {}", name_,
                     nb::inst_name(value).c_str());
  }
  if (borrow(value)) return;
  const nb::object dtype = value.attr("dtype");
  const nb::object native =
      nb::cast<bool>(dtype.attr("isnative")) ? dtype : dtype.attr("newbyteorder")();
  const bool copied = from_numpy_dtype(native) &&
                      borrow(numpy.module.attr("array")(value, native, nb::arg("order") = "C"));
  if (!copied)
    fail<InputError>("input '{}' has the unsupported dtype {}", name_, nb::str(dtype).c_str());
}

bool InputArray::borrow(nb::handle array) {
  const std::optional<DType> dtype = from_numpy_dtype(array.attr("dtype"));
  if (!dtype) return false;
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDED_RO) != 0) nb::raise_python_error();
  const bool dense = PyBuffer_IsContiguous(&buffer, 'C') != 0;
  dtype_ = *dtype;
  shape_.assign(buffer.shape, buffer.shape + buffer.ndim);
  data_ = buffer.buf;
  owner_ = nb::borrow(array);
  PyBuffer_Release(&buffer);
  return dense && reinterpret_cast<uintptr_t>(data_) % size_of(dtype_) == 0;
}

OutputArray::OutputArray(TensorInfo info) : info_(std::move(info)) {
  constexpr size_t kCacheLine = 64;
  size_t bytes = size_of(info_.dtype);
  for (const int64_t size : info_.shape) bytes *= size;
  data_.reset(std::aligned_alloc(kCacheLine, (bytes / kCacheLine + 1) * kCacheLine));
  require(data_ != nullptr, "out of memory: output '{}' needs {} bytes", info_.name, bytes);
}

nb::object OutputArray::to_numpy() && {
  const nb::dlpack::dtype dtype = {static_cast<uint8_t>(kind_of(info_)),
                                   static_cast<uint8_t>(8 * size_of(info_.dtype)), 1};
  const std::vector<size_t> shape(info_.shape.begin(), info_.shape.end());
  const nb::capsule owner(data_.get(), [](void* data) noexcept { Free()(data); });
  return nb::ndarray<nb::numpy>(data_.release(), shape.size(), shape.data(), owner, nullptr, dtype)
      .cast();
}

}  // namespace edgewise::python
