// Making tensors, and reading and writing their files.
#pragma once

#include <span>
#include <string>

#include "edgewise/file.h"
#include "edgewise/tensor.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// "float32[1,3,?,?]", with "?" for a dynamic size.
std::string type_name(DType dtype, std::span<const int64_t> shape);
std::span<const std::byte> bytes_in(const TensorView& tensor);

OwnedTensor zero_tensor(DType dtype, std::span<const int64_t> shape);
OwnedTensor copy_tensor(const TensorView& tensor);
/// Axis i of the result is axis `order[i]` of `tensor`, as in numpy.transpose.
OwnedTensor transpose_tensor(const TensorView& tensor, std::span<const int64_t> order);

// Elements by their row-major index, converted as by ONNX's Cast.
double get_element(const TensorView& tensor, int64_t index);
void set_element(OwnedTensor& tensor, int64_t index, double value);

/// It goes by how the file starts.
bool is_npy(std::string_view file);
/// Reads a NumPy .npy file of any version, element order and byte order. Throws InputError.
OwnedTensor decode_npy(const Bytes& file);
/// The start of an .npy file. The tensor's bytes follow it.
std::string npy_header(DType dtype, std::span<const int64_t> shape);

/// Reads headerless, little-endian, row-major elements for `input`. If one of its dimensions is
/// dynamic, the file's size decides it. Throws InputError.
OwnedTensor decode_raw(const Bytes& file, const TensorInfo& input);

}  // namespace edgewise
#pragma GCC visibility pop
