// The smallest runtime: the half that runs plans. It computes each step with its reference.
#include "program/device.h"

#include "base/stopwatch.h"

namespace edgewise::example {
namespace {

class ExampleProgram final : public DeviceProgram {
 public:
  explicit ExampleProgram(const Program& program) : program_(program) {}

  Outcome run(size_t first, std::span<const HostBuffers> buffers,
              std::span<double> milliseconds) override {
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Stopwatch stopwatch;
      const Step& step = program_.steps[first + i];
      std::vector<TensorRef> operands(step.operand_count());
      for (size_t j = 0; j < operands.size(); ++j)
        operands[j] = {step.operand(j).type, buffers[i][j]};
      const std::span all(operands);
      step.op.evaluate({all.first(step.inputs.size()), all.last(step.outputs.size())});
      if (!milliseconds.empty()) milliseconds[i] = stopwatch.milliseconds();
    }
    return Outcome::kDone;
  }

 private:
  const Program& program_;
};

class ExampleDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceProgram> load(const Program& program) const override {
    return std::make_unique<ExampleProgram>(program);
  }

 private:
  DeviceInfo info_{.runtime = "example", .name = "example device", .available = true};
};

std::unique_ptr<Device> open(const DeviceOptions& /*options*/) {
  return std::make_unique<ExampleDevice>();
}

}  // namespace

Driver driver() { return {.name = "example", .open = open}; }

}  // namespace edgewise::example
