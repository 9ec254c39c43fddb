#include "arrays.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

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

/// A bfloat16 passes as its bits.
Kind kind_of(DType dtype) {
  const auto* entry = std::ranges::find(kKinds, dtype, &std::pair<DType, Kind>::first);
  return entry != kKinds.end() ? entry->second : Kind::UInt;
}

/// NumPy lacks it, so it comes from the package that ONNX and JAX use.
nb::object bfloat16_dtype(std::string_view name) {
  try {
    return numpy.module.attr("dtype")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  } catch (const nb::python_error&) {
    throw UnsupportedError(fmt::format(
        "'{}' is bfloat16, which NumPy lacks; install ml_dtypes, or cast it inside the model",
        name));
  }
}

nb::object to_numpy_dtype(DType dtype) {
  return numpy.module.attr("dtype")(name_to_python(name_of(dtype)));
}

std::optional<DType> from_numpy_dtype(nb::handle dtype) {
  const nb::handle code = PyDict_GetItem(numpy.dtype_codes.ptr(), dtype.ptr());
  if (!code.is_valid()) return std::nullopt;
  return static_cast<DType>(nb::cast<int>(code));
}

/// Points at the elements of `array`, unless they need a copy.
std::optional<OwnedTensor> borrow_array(nb::handle array) {
  const std::optional<DType> dtype = from_numpy_dtype(array.attr("dtype"));
  if (!dtype) return std::nullopt;
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDED_RO) != 0) nb::raise_python_error();
  const bool is_usable = PyBuffer_IsContiguous(&buffer, 'C') != 0 &&
                         reinterpret_cast<uintptr_t>(buffer.buf) % size_of(*dtype) == 0;
  OwnedTensor tensor{*dtype,
                     {buffer.shape, buffer.shape + buffer.ndim},
                     {std::make_shared<nb::object>(nb::borrow(array)), buffer.buf}};
  PyBuffer_Release(&buffer);
  return is_usable ? std::optional(std::move(tensor)) : std::nullopt;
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

nb::object numpy_dtype(std::string_view name, DType dtype) {
  return dtype == DType::kBfloat16 ? bfloat16_dtype(name) : to_numpy_dtype(dtype);
}

OwnedTensor from_numpy(std::string_view name, nb::handle value) {
  if (!nb::isinstance(value, numpy.array_types)) {
    throw InputError(fmt::format("input '{}' must be a NumPy array, not {}", name,
                                 nb::inst_name(value).c_str()));
  }
  if (auto tensor = borrow_array(value)) return *std::move(tensor);
  const nb::object dtype = value.attr("dtype");
  const nb::object native =
      nb::cast<bool>(dtype.attr("isnative")) ? dtype : dtype.attr("newbyteorder")();
  if (!from_numpy_dtype(native)) {
    if (nb::str(dtype).c_str() == name_of(DType::kBfloat16)) {
      OwnedTensor bits = from_numpy(name, value.attr("view")("uint16"));
      bits.dtype = DType::kBfloat16;
      return bits;
    }
    throw InputError(
        fmt::format("input '{}' has the unsupported dtype {}", name, nb::str(dtype).c_str()));
  }
  return borrow_array(numpy.module.attr("array")(value, native, nb::arg("order") = "C")).value();
}

std::vector<TensorView> views_of(const std::vector<NamedTensor>& tensors) {
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.push_back(tensor.view(name));
  return views;
}

NamedTensor OutputMemory::allocate(const TensorInfo& info) {
  constexpr size_t kCacheLine = 64;
  size_t bytes = size_of(info.dtype);
  for (const int64_t size : info.shape) bytes *= size;
  constexpr size_t kMostWaste = 4;  // Python may keep a small result for good.
  const size_t needed = bytes + kCacheLine;
  Block& kept = blocks_[blocks_[0].data.use_count() > 1 ? 1 : 0];
  const bool fits = kept.data.use_count() == 1 && kept.bytes >= needed;
  Block own;
  Block& block = fits && kept.bytes > kMostWaste * needed ? own : kept;
  if (!fits || &block == &own) {
    block = {};
    void* data = std::malloc(needed);
    if (!data)
      throw Error(fmt::format("out of memory: output '{}' needs {} bytes", info.name, bytes));
    block = {{data, std::free}, needed};
  }
  void* start = block.data.get();
  size_t room = block.bytes;
  return {info.name,
          {info.dtype, info.shape, {block.data, std::align(kCacheLine, bytes, start, room)}}};
}

nb::object to_numpy(const NamedTensor& output) {
  using Memory = std::shared_ptr<void>;
  const auto& [name, tensor] = output;
  const nb::dlpack::dtype dtype = {static_cast<uint8_t>(kind_of(tensor.dtype)),
                                   static_cast<uint8_t>(8 * size_of(tensor.dtype)), 1};
  const std::vector<size_t> shape(tensor.shape.begin(), tensor.shape.end());
  const nb::capsule owner(new Memory(tensor.data),
                          [](void* memory) noexcept { delete static_cast<Memory*>(memory); });
  const nb::object array =
      nb::ndarray<nb::numpy>(tensor.data.get(), shape.size(), shape.data(), owner, nullptr, dtype)
          .cast();
  return tensor.dtype == DType::kBfloat16 ? array.attr("view")(bfloat16_dtype(name)) : array;
}

}  // namespace edgewise::python
