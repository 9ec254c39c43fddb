#include "inputs.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "formats/data/preprocess.h"
#include "input_file.h"
#include "model.h"
#include "raw_order.h"
#include "report/text.h"

namespace edgewise::cli {
namespace {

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

/// Floats are in [0, 1), where roots and logarithms are defined. Bytes take any value. Wider
/// integers are mostly indices or masks, so they are 0 or 1.
Tensor random_tensor(const TensorInfo& input, std::mt19937& random) {
  require(std::count(input.shape.begin(), input.shape.end(), kDynamic) == 0,
          "input {} has dynamic dimensions; give --shape or --input", describe({&input, 1}));
  const bool byte = input.dtype == DType::kUint8 || input.dtype == DType::kInt8;
  Tensor tensor(type_of(input));
  const TensorRef elements = tensor.ref();
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (is_float(input.dtype)) {
      elements.set(i, random() * 0x1p-32);
    } else {
      elements.set_int(i, random() % (byte ? 256 : 2));
    }
  }
  return tensor;
}

}  // namespace

Inputs::Inputs(const Session& session, const std::string& model, const InputFlags& flags,
               IfMissing if_missing)
    : infos_(session.inputs().begin(), session.inputs().end()) {
  const std::vector<std::string> paths = paths_for(infos_, flags.files);
  const FileSettings settings = {overridden(session.image_settings(), flags.image)};
  files_.assign(paths.begin(), paths.end());
  std::mt19937 random;  // The default seed, so that every run sees the same values.
  for (size_t i = 0; i < infos_.size(); ++i) {
    TensorInfo& info = infos_[i];
    require(!paths[i].empty() || if_missing == IfMissing::kRandom,
            "input {} is missing; give --input {}=FILE", describe({&info, 1}),
            without_controls(info.name));
    const Tensor& tensor = tensors_.emplace_back(
        paths[i].empty() ? random_tensor(info, random) : read_input(paths[i], info, settings));
    info.shape.assign(tensor.shape().begin(), tensor.shape().end());
  }
  RawOrder raw_order(model, flags.raw_layouts, infos_);
  for (size_t i = 0; i < infos_.size(); ++i) {
    if (is_raw_file(paths[i])) {
      tensors_[i] = in_context(paths[i], [&] { return raw_order.arrange(tensors_[i], i); });
    }
    views_.push_back({infos_[i].name, infos_[i].dtype, infos_[i].shape, tensors_[i].storage()});
  }
}

}  // namespace edgewise::cli
