#pragma once

#include "backends/qnn/library.h"
#include "program/device.h"

namespace edgewise::qnn {

/// The ONNX model in a step; see delegate.h. Throws unless the step has that form.
std::string_view model_of(const Step& step, const Program& program);

/// A step and the session that computes it. Failures are Errors.
class LoadedStep {
 public:
  /// Throws unless the ports of the session are the operands of the step.
  LoadedStep(const Library& library, const Step& step, Owned<OrtSession> session);

  void run(const HostBuffers& buffers);

 private:
  struct Port {
    std::string name;
    const TensorType* type;
    /// Which of the step's operands it is.
    size_t operand;
    /// A tensor over `data`, which is kept for as long as the buffer stays where it is.
    Owned<OrtValue> value;
    std::byte* data = nullptr;
  };

  void check_ports(std::span<const Port> ports, bool inputs) const;
  void refuse_overflow() const;

  const Library& library_;
  Owned<OrtSession> session_;
  /// The inputs, then the outputs. The next two list the same, as the C API wants them.
  std::vector<Port> ports_;
  std::vector<const char*> names_;
  std::vector<OrtValue*> values_;
  size_t inputs_;
  /// Whether any node computes in 16-bit floats.
  bool has_floats_;
};

}  // namespace edgewise::qnn
