
#include "formats/data/tensor_data.h"

namespace edgewise {
namespace {

TensorType resolve_dynamic_size(const TensorType& expected, int64_t bytes) {
  const auto open = std::count(expected.shape.begin(), expected.shape.end(), kDynamic);
  if (open == 0) return expected;
  require(open == 1, "a .raw file has no shape to complete {}; give --shape, or use .npy",
          to_string(expected));

  TensorType type = expected;
  Size& size = *std::find(type.shape.begin(), type.shape.end(), kDynamic);
  size = 1;
  const int64_t step = type.bytes();
  require(step > 0 && bytes % step == 0, "it has {} bytes, but {} takes a multiple of {}", bytes,
          to_string(expected), step);
  size = bytes / step;
  return type;
}

/// The likely cause of a wrong size, as the end of a message.
std::string size_hint(const TensorType& type, int64_t bytes) {
  if (bytes == 0) return "";
  if (bytes == type.count()) {
    const bool may_be_one_item = type.rank() > 1 && type.shape[0] * bytes == type.bytes();
    return fmt::format(
        "; is it {0}uint8? A raw file must have the input's own type, so convert it, as with "
        "numpy.fromfile(FILE, 'uint8').astype('{1}'), and scale it as the model expects",
        may_be_one_item ? "one item of the batch, or " : "", name_of(type.dtype));
  }
  if (bytes != 4 * type.count()) return "";
  return fmt::format("; is it float32? A raw file must have the input's own type, so save it as {}",
                     name_of(type.dtype));
}

}  // namespace

OwnedTensor decode_raw(const Bytes& file, const TensorInfo& input) {
  return in_context<InputError>("", [&] {
    const auto bytes = static_cast<int64_t>(file.size);
    const TensorType type = resolve_dynamic_size({input.dtype, Shape(input.shape)}, bytes);
    if (bytes != type.bytes()) {
      fail("it has {} bytes, but {} takes {}{}", bytes, to_string(type), type.bytes(),
           size_hint(type, bytes));
    }
    return share_tensor(bytes == 0 ? Tensor(type)
                                   : Tensor(type, Layout::identity(type.count()), file.data));
  });
}

}  // namespace edgewise
