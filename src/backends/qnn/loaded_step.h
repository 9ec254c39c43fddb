// A step of the runtime "dsp" is a Delegate. Its last input is the bytes of an ONNX model, and its
// other operands are the ports of that model, row-major in the host's memory.
#pragma once

#include "backends/qnn/library.h"
#include "ops/delegate.h"
#include "program/device.h"

namespace edgewise::qnn {

Driver driver();

inline constexpr std::string_view kRuntime = "dsp";
inline constexpr std::string_view kKernel = "htp_graph";

inline std::string input_name(size_t index) { return fmt::format("edgewise_input_{}", index); }
inline std::string output_name(size_t index) { return fmt::format("edgewise_output_{}", index); }

/// The ONNX model in a step. Throws unless the step has that form.
std::string_view model_of(const Step& step, const Program& program);

/// Opens `model` from its compiled context in the cache folder. If that is missing, damaged or
/// refused, compiles the model and stores its context. A notice says which it was. A cache that
/// cannot be written costs only time. `chip` tells apart the contexts of one model.
Owned<OrtSession> open_cached(const Library& library, std::string_view model,
                              const SessionSettings& settings, std::string_view chip,
                              const DeviceOptions& options);

/// A step and the session that computes it.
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
