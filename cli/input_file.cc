#include "input_file.h"

#include <algorithm>

#include "base/error.h"
#include "formats/data/npy.h"
#include "formats/data/preprocess.h"
#include "formats/data/raw.h"
#include "formats/data/text_file.h"
#include "model.h"
#include "report/text.h"

namespace edgewise::cli {
namespace {

bool fits(const Shape& shape, std::span<const int64_t> wanted) {
  return std::equal(shape.begin(), shape.end(), wanted.begin(), wanted.end(),
                    [](int64_t size, int64_t want) { return want == kDynamic || size == want; });
}

Tensor read_array(const Bytes& file, const std::string& path, const TensorInfo& input,
                  const NoticeHandler& notice) {
  Tensor array = decode_npy(file);
  // NumPy makes float64 unless told otherwise, so it is rarely meant.
  const bool narrow = array.dtype() == DType::kFloat64 && input.dtype == DType::kFloat32;
  require((narrow || array.dtype() == input.dtype) && fits(array.shape(), input.shape),
          "it holds {}, but input '{}' takes {}", to_string(array.type()),
          without_controls(input.name), to_string(type_of(input)));
  if (!narrow) return array;

  notice(fmt::format("{}: converted from float64 to float32", path));
  Tensor narrowed({DType::kFloat32, array.shape()});
  std::copy_n(array.data<double>(), array.count(), narrowed.data<float>());
  return narrowed;
}

Tensor read_photo(const Bytes& file, const std::string& path, const TensorInfo& input,
                  const FileSettings& file_settings) {
  const ImageSettings& settings = file_settings.image;
  const NoticeHandler& notice = file_settings.on_notice;
  require(settings != ImageSettings{} || !file_settings.needs_image_settings,
          "no image settings are given or stored; give the --resize, --crop, --mean and --std "
          "that the model was trained with, or --mean 0 for plain values in 0..1");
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

bool is_raw_file(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".raw" || extension == ".bin";
}

Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                  const FileSettings& settings) {
  return in_context(path.string(), [&] {
    const Bytes file = read_file(path);
    if (is_raw_file(path)) return decode_raw(file, type_of(input));
    if (is_image(file)) return read_photo(file, path.string(), input, settings);
    const std::string extension = lower_case(path.extension().string());
    require(is_npy(file) || extension == ".npy" || extension == ".npz",
            "it is not an .npy, JPEG or PNG file; convert other photos to PNG, and name headerless "
            "data .raw");
    return read_array(file, path.string(), input, settings.on_notice);
  });
}

}  // namespace edgewise::cli
