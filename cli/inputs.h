#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/tensor.h"
#include "shared_flags.h"

namespace edgewise::cli {

/// What to do about an input for which no file was given.
enum class IfMissing : uint8_t { kFail, kRandom };

/// One tensor for each input of a session.
class Inputs {
 public:
  /// `model` is the file that `session` opened.
  Inputs(const Session& session, const std::string& model, const InputFlags& flags,
         IfMissing if_missing);
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  std::span<const TensorView> views() const { return views_; }
  /// With the sizes that the tensors really have.
  std::span<const TensorInfo> infos() const { return infos_; }
  /// An empty path for an input that has no file.
  std::span<const std::filesystem::path> files() const { return files_; }

 private:
  std::vector<std::filesystem::path> files_;
  std::vector<TensorInfo> infos_;
  std::vector<Tensor> tensors_;
  std::vector<TensorView> views_;
};

}  // namespace edgewise::cli
