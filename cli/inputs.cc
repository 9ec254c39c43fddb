#include "inputs.h"

#include <algorithm>
#include <random>

#include "edgewise/image.h"
#include "edgewise/report.h"
#include "files/errors.h"
#include "files/text.h"
#include "image_file.h"
#include "model.h"

namespace edgewise::cli {
namespace {

bool fits(std::span<const int64_t> shape, std::span<const int64_t> wanted) {
  return std::ranges::equal(
      shape, wanted, [](int64_t size, int64_t want) { return want == kDynamic || size == want; });
}

OwnedTensor read_array(const Bytes& file, const std::string& path, const TensorInfo& input,
                       const NoticeHandler& notice) {
  OwnedTensor array = decode_npy(file);
  // NumPy makes float64 unless told otherwise, so it is rarely meant.
  const bool narrow = array.dtype == DType::kFloat64 && input.dtype == DType::kFloat32;
  require((narrow || array.dtype == input.dtype) && fits(array.shape, input.shape),
          "it holds {}, but input '{}' takes {}", type_name(array.dtype, array.shape),
          without_controls(input.name), type_name(input.dtype, input.shape));
  if (!narrow) return array;

  notice(fmt::format("{}: converted from float64 to float32", path));
  OwnedTensor narrowed = zero_tensor(DType::kFloat32, array.shape);
  std::copy_n(static_cast<const double*>(array.data.get()), element_count(array.shape),
              static_cast<float*>(narrowed.data.get()));
  return narrowed;
}

OwnedTensor read_image(const Bytes& file, const std::string& path, const TensorInfo& input,
                       const FileSettings& file_settings) {
  const ImageSettings& settings = file_settings.image;
  const NoticeHandler& notice = file_settings.on_notice;
  require(settings != ImageSettings{} || !file_settings.needs_image_settings,
          "no image settings are given or stored; give the --resize, --crop, --mean and --std "
          "that the model was trained with, or --mean 0 for plain values in 0..1");
  OwnedTensor tensor = preprocess(decode_image(file), settings, input);
  if (settings == ImageSettings{}) {
    notice(fmt::format(
        "{}: no image settings, so it is scaled to {} with values in {}; most models "
        "need --resize, --mean and --std",
        path, type_name(tensor.dtype, tensor.shape), is_float(input.dtype) ? "0..1" : "0..255"));
  }
  return tensor;
}

struct InputFile {
  size_t input = 0;
  std::string path;
};

InputFile split_name_and_path(const std::string& flag, std::span<const TensorInfo> inputs) {
  // From the right, so that "a=b=x.npy" goes to an input named "a=b" before one named "a".
  for (size_t length = flag.size(); length-- > 0;) {
    if (flag[length] != '=') continue;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].name == flag.substr(0, length)) return {i, flag.substr(length + 1)};
    }
  }

  std::error_code ignored;
  const bool unnamed =
      flag.find('=') == std::string::npos || std::filesystem::exists(flag, ignored);
  require(unnamed && inputs.size() == 1,
          "--input {}: expected NAME=FILE with the name of an input; the model takes {}", flag,
          describe(inputs));
  return {0, flag};
}

/// One path for each input; empty where none was given.
std::vector<std::string> paths_for(std::span<const TensorInfo> inputs,
                                   const std::vector<std::string>& flags) {
  std::vector<std::string> paths(inputs.size());
  for (const std::string& flag : flags) {
    const auto [input, path] = split_name_and_path(flag, inputs);
    require(!path.empty(), "--input {}: the file is missing after '='", flag);
    require(paths[input].empty(), "input '{}' is given twice",
            without_controls(inputs[input].name));
    paths[input] = path;
  }
  return paths;
}

/// Floats are in [0, 1), where roots and logarithms are defined. 8-bit integers take any value.
/// Wider ones are mostly indices or masks, so they are 0 or 1.
OwnedTensor random_tensor(const TensorInfo& input, std::mt19937& random) {
  require(std::ranges::count(input.shape, kDynamic) == 0,
          "input {} has dynamic dimensions; give --shape or --input", describe({&input, 1}));
  const int levels = input.dtype == DType::kUint8 || input.dtype == DType::kInt8 ? 256 : 2;
  OwnedTensor tensor = zero_tensor(input.dtype, input.shape);
  for (int64_t i = 0, count = element_count(input.shape); i < count; ++i) {
    set_element(tensor, i, is_float(input.dtype) ? random() * 0x1p-32 : random() % levels);
  }
  return tensor;
}

}  // namespace

bool is_raw_file(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".raw" || extension == ".bin";
}

OwnedTensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                       const FileSettings& settings) {
  return in_context(path.string(), [&] {
    const Bytes file = read_file(path);
    if (is_raw_file(path)) return decode_raw(file, input);
    if (is_image(file.text())) return read_image(file, path.string(), input, settings);
    const std::string extension = lower_case(path.extension().string());
    require(is_npy(file.text()) || extension == ".npy" || extension == ".npz",
            "it is not an .npy, JPEG or PNG file; convert other images to PNG, and name headerless "
            "data .raw");
    return read_array(file, path.string(), input, settings.on_notice);
  });
}

void Inputs::add(const std::string& name, OwnedTensor tensor) {
  infos.push_back({name, tensor.dtype, tensor.shape});
  tensors.push_back(std::move(tensor));
}

std::vector<TensorView> Inputs::views() const {
  std::vector<TensorView> views(tensors.size());
  for (size_t i = 0; i < views.size(); ++i) views[i] = tensors[i].view(infos[i].name);
  return views;
}

Inputs read_inputs(const HostedSession& session, const std::string& model, const InputFlags& flags,
                   IfMissing if_missing, std::span<const TensorInfo> sizes) {
  const std::vector<std::string> paths = paths_for(session.inputs(), flags.files);
  const FileSettings settings = {overridden(session.image_settings(), flags.image)};
  Inputs inputs{.files = {paths.begin(), paths.end()}};
  std::mt19937 random;  // The default seed, so that every run sees the same values.
  for (size_t i = 0; i < paths.size(); ++i) {
    const TensorInfo& info = session.inputs()[i];
    require(!paths[i].empty() || if_missing == IfMissing::kRandom,
            "input {} is missing; give --input {}=FILE", describe({&info, 1}),
            without_controls(info.name));
    inputs.add(info.name, paths[i].empty() ? random_tensor(sizes.empty() ? info : sizes[i], random)
                                           : read_input(paths[i], info, settings));
  }
  RawOrder raw_order(model, flags.raw_layouts, inputs.infos);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!is_raw_file(paths[i])) continue;
    inputs.tensors[i] =
        in_context(paths[i], [&] { return raw_order.arrange(inputs.tensors[i], i); });
  }
  return inputs;
}

}  // namespace edgewise::cli
