// What loading a program comes to on any GPU.
#pragma once

#include "backends/gpus/storage.h"
#include "program/device.h"

namespace edgewise::gpus {

// A step may come from a file, and validate() knows nothing of kernels.

/// Throws DeviceFailure if an operand is too large for kernels to count.
void require_countable(const Step& step, std::string_view runtime);
/// Whether it is a well-formed upload or download.
bool is_transfer(const Step& step);
/// Whether a kernel could get at all its operands.
bool is_in_reach(const Step& step);
bool mixes_precisions(const Step& step);
inline void require_kernel(bool has_one, const Step& step) {
  require<UnsupportedError>(has_one, "the GPU has no kernel '{}' that takes its operands",
                            step.kernel);
}

/// A pipeline in float16 for as long as the values allow, and then one in float32. A Pipeline has
/// the run() of a DeviceProgram, but throws OutOfRange in place of an outcome.
template <typename Pipeline>
class NarrowProgram : public DeviceProgram {
 public:
  Outcome run(size_t first, std::span<const HostBuffers> buffers,
              std::span<double> milliseconds) override {
    if (pipeline_ == nullptr) start();
    try {
      pipeline_->run(first, buffers, milliseconds);
      return Outcome::kDone;
    } catch (const OutOfRange& cause) {
      fall_back_to_float32(cause);
      return Outcome::kRestart;
    }
  }

  std::string_view precision(size_t step) const override {
    const Step& own = program_.steps[step];
    const bool in_float16 = float16_ && own.hints.float32_operands.empty();
    return in_float16 && own.output().type.dtype == DType::kFloat32 ? "float16" : "";
  }

 protected:
  NarrowProgram(const Program& program, const DeviceOptions& options, bool computes_in_float16)
      : program_(program),
        options_(options),
        float16_(options.gpu_precision == GpuPrecision::kAuto
                     ? computes_in_float16
                     : options.gpu_precision == GpuPrecision::kFloat16) {}

  const Program& program() const { return program_; }
  /// Ends the construction of a derived class.
  void start() {
    try {
      pipeline_ = make_pipeline(float16_);
    } catch (const OutOfRange& cause) {
      fall_back_to_float32(cause);
    }
  }

 private:
  virtual std::unique_ptr<Pipeline> make_pipeline(bool float16) const = 0;

  void fall_back_to_float32(const OutOfRange& cause) {
    pipeline_ = nullptr;
    float16_ = false;
    options_.notify(fmt::format("{} for float16, so the GPU goes on in float32", cause.what()));
    pipeline_ = make_pipeline(false);
  }

  const Program& program_;
  const DeviceOptions& options_;
  bool float16_;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace edgewise::gpus
