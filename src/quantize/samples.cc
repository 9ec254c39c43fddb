#include "quantize/samples.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "program/program.h"

namespace edgewise::quant {
namespace {

[[noreturn]] void fail_with_errno() {
  fail("cannot keep the samples in a temporary file: {}; set TMPDIR to a folder with room",
       std::strerror(errno));
}

std::FILE* open_nameless_file() {
  const char* folder = std::getenv("TMPDIR");
  std::string path = std::filesystem::path(folder != nullptr ? folder : "/tmp") / "edgewise-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) fail_with_errno();
  unlink(path.c_str());
  std::FILE* file = fdopen(descriptor, "w+b");
  if (file == nullptr) fail_with_errno();
  return file;
}

/// Infinities pass, since an attention mask is made of them.
void refuse_nan(const TensorInfo& input, const void* data) {
  if (!is_float(input.dtype)) return;
  for (int64_t i = 0, count = element_count(input.shape); i < count; ++i) {
    if (!std::isnan(load_float(input.dtype, data, i))) continue;
    const int64_t batch = input.shape.size() > 1 ? input.shape[0] : 1;
    const std::string item =
        batch > 1 ? fmt::format(" (item {} of {})", i * batch / type_of(input).count() + 1, batch)
                  : "";
    fail("input '{}' holds NaN, at element {}{}; repair or remove the sample", input.name, i, item);
  }
}

}  // namespace

Samples::Samples(std::vector<TensorInfo> inputs)
    : inputs_(std::move(inputs)), file_(open_nameless_file(), std::fclose) {
  for (const TensorInfo& input : inputs_) sample_bytes_ += type_of(input).bytes();
}

void Samples::add(std::string label, std::span<const void* const> data) {
  if (fseeko(file_.get(), size() * sample_bytes_, SEEK_SET) != 0) fail_with_errno();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    refuse_nan(inputs_[i], data[i]);
    const size_t bytes = type_of(inputs_[i]).bytes();
    if (bytes > 0 && std::fwrite(data[i], bytes, 1, file_.get()) != 1) fail_with_errno();
  }
  if (std::fflush(file_.get()) != 0) fail_with_errno();
  labels_.push_back(std::move(label));
}

std::vector<Tensor> Samples::read(int64_t sample) const {
  if (fseeko(file_.get(), sample * sample_bytes_, SEEK_SET) != 0) fail_with_errno();
  std::vector<Tensor> tensors;
  for (const TensorInfo& input : inputs_) {
    const Tensor& tensor = tensors.emplace_back(type_of(input));
    const size_t bytes = tensor.type().bytes();
    if (bytes > 0 && std::fread(tensor.data<void>(), bytes, 1, file_.get()) != 1) fail_with_errno();
  }
  return tensors;
}

}  // namespace edgewise::quant
