#include "input_file.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "console.h"
#include "formats/data/npy.h"
#include "formats/data/preprocess.h"
#include "formats/data/raw.h"
#include "model.h"

namespace edgewise::cli {
namespace {

std::string lower_case_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

bool fits(const Shape& shape, std::span<const int64_t> wanted) {
  return std::equal(shape.begin(), shape.end(), wanted.begin(), wanted.end(),
                    [](int64_t size, int64_t want) { return want == kDynamic || size == want; });
}

Tensor read_array(const Bytes& file, const std::string& path, const TensorInfo& input) {
  Tensor array = decode_npy(file);
  // NumPy makes float64 unless told otherwise, so it is rarely meant.
  const bool narrow = array.dtype() == DType::kFloat64 && input.dtype == DType::kFloat32;
  require((narrow || array.dtype() == input.dtype) && fits(array.shape(), input.shape),
          "it holds {}, but input '{}' takes {}", to_string(array.type()), printable(input.name),
          to_string(type_of(input)));
  if (!narrow) return array;

  notice(fmt::format("{}: converted from float64 to float32", path));
  Tensor narrowed({DType::kFloat32, array.shape()});
  std::copy_n(array.data<double>(), array.count(), narrowed.data<float>());
  return narrowed;
}

Tensor read_photo(const Bytes& file, const std::string& path, const TensorInfo& input,
                  const ImageSettings& settings) {
  Tensor tensor = preprocess(decode_image(file), settings, type_of(input));
  if (settings == ImageSettings{}) {
    notice(
        fmt::format("{}: no image settings, so it is scaled to {} with values in {}; most models "
                    "need --resize, --mean and --std",
                    path, to_string(tensor.type()), is_float(input.dtype) ? "0..1" : "0..255"));
  } else if (std::any_of(settings.mean.begin(), settings.mean.end(),
                         [](float m) { return m > 1; })) {
    notice("the mean is above 1, but it applies to pixels in 0..1; divide mean and std by 255");
  }
  return tensor;
}

}  // namespace

Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                  const ImageSettings& settings) {
  return in_context(path.string(), [&] {
    const Bytes file = read_file(path);
    const std::string extension = lower_case_extension(path);
    // Raw data can start with any bytes, so only its name can tell it.
    if (extension == ".raw" || extension == ".bin") return decode_raw(file, type_of(input));
    if (is_image(file)) return read_photo(file, path.string(), input, settings);
    require(is_npy(file) || extension == ".npy" || extension == ".npz",
            "it is not an .npy, JPEG or PNG file; name headerless data .raw");
    return read_array(file, path.string(), input);
  });
}

}  // namespace edgewise::cli
