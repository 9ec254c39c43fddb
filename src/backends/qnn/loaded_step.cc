#include "backends/qnn/loaded_step.h"

#include <cmath>

namespace edgewise::qnn {
namespace {

/// The HTP's 16-bit floats have no infinity or NaN. Both, and every overflow, become 131008, which
/// a later sum may move. So nothing beyond the usual float16 is believed.
bool is_saturated(float y) { return !(std::abs(y) <= kLargestHalf); }

/// What is far lower still is a mask, which hides as well when it is saturated.
bool would_saturate(float x) {
  constexpr float kHighestMask = -1e9F;
  return is_saturated(x) && !(x <= kHighestMask);
}

TensorInfo describe_port(const Library& library, const OrtSession* session, bool input,
                         size_t index) {
  const ort::Api& api = library.api;
  OrtAllocator* allocator = nullptr;
  library.check(api.GetAllocatorWithDefaultOptions(&allocator));
  char* name = nullptr;
  library.check((input ? api.SessionGetInputName : api.SessionGetOutputName)(session, index,
                                                                             allocator, &name));
  TensorInfo port{name};
  library.check(api.AllocatorFree(allocator, name));

  OrtTypeInfo* type = nullptr;
  library.check(
      (input ? api.SessionGetInputTypeInfo : api.SessionGetOutputTypeInfo)(session, index, &type));
  const Owned<OrtTypeInfo> owner(type, api.ReleaseTypeInfo);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  library.check(api.CastTypeInfoToTensorInfo(type, &tensor));
  require(tensor != nullptr, "the model's port '{}' is no tensor", port.name);
  int code = 0;
  size_t rank = 0;
  library.check(api.GetTensorElementType(tensor, &code));
  library.check(api.GetDimensionsCount(tensor, &rank));
  port.dtype = static_cast<DType>(code);
  port.shape.resize(rank);
  library.check(api.GetDimensions(tensor, port.shape.data(), rank));
  return port;
}

}  // namespace

std::string_view model_of(const Step& step, const Program& program) {
  require(step.op == Op::kDelegate && step.kernel == kKernel && !step.inputs.empty(),
          "it has no kernel '{}' for {}", step.kernel, step.op.name());
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = step.operand(i);
    require(operand.layout.is_identity() && !operand.packed_shape &&
                operand.space != Space::kDevice && operand.space != Space::kTile,
            "an operand is not row-major in the host's memory");
  }
  const Operand& model = step.inputs.back();
  require(model.space == Space::kWeights && model.type.dtype == DType::kUint8,
          "a step holds no model");
  return program.weights[model.location].text().substr(0, model.type.count());
}

LoadedStep::LoadedStep(const Library& library, const Step& step, Owned<OrtSession> session)
    : library_(library),
      session_(std::move(session)),
      inputs_(step.inputs.size() - 1),
      has_floats_(step.op.get<ops::Delegate>().precision.starts_with("float16")) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (i == inputs_) continue;
    ports_.push_back({i < inputs_ ? input_name(i) : output_name(i - step.inputs.size()),
                      &step.operand(i).type,
                      i,
                      {nullptr, library.api.ReleaseValue}});
  }
  for (const Port& port : ports_) names_.push_back(port.name.c_str());
  values_.resize(ports_.size());
  check_ports(std::span(ports_).first(inputs_), true);
  check_ports(std::span(ports_).subspan(inputs_), false);
}

void LoadedStep::check_ports(std::span<const Port> ports, bool inputs) const {
  const ort::Api& api = library_.api;
  size_t count = 0;
  library_.check(
      (inputs ? api.SessionGetInputCount : api.SessionGetOutputCount)(session_.get(), &count));
  require(count == ports.size(), "a step has {} {}, and its model has {}", ports.size(),
          inputs ? "inputs" : "outputs", count);
  for (size_t i = 0; i < count; ++i) {
    const TensorInfo found = describe_port(library_, session_.get(), inputs, i);
    const auto port = std::ranges::find(ports, found.name, &Port::name);
    require(port != ports.end() && port->type->dtype == found.dtype &&
                std::ranges::equal(port->type->shape, found.shape),
            "the port '{}' of a step's model matches none of its operands", found.name);
  }
}

void LoadedStep::run(const HostBuffers& buffers) {
  const ort::Api& api = library_.api;
  for (size_t i = 0; i < ports_.size(); ++i) {
    Port& port = ports_[i];
    if (port.value != nullptr && port.data == buffers[port.operand]) continue;
    const TensorType& type = *port.type;
    OrtValue* value = nullptr;
    library_.check(api.CreateTensorWithDataAsOrtValue(
        library_.host_memory, buffers[port.operand], type.bytes(), Dims(type.shape).data(),
        type.shape.size(), static_cast<int>(type.dtype), &value));
    port.value.reset(values_[i] = value);
    port.data = buffers[port.operand];
  }
  library_.check(api.Run(session_.get(), nullptr, names_.data(), values_.data(), inputs_,
                         names_.data() + inputs_, ports_.size() - inputs_,
                         values_.data() + inputs_));
  refuse_overflow();
}

void LoadedStep::refuse_overflow() const {
  for (size_t i = has_floats_ ? 0 : inputs_; i < ports_.size(); ++i) {
    const Port& port = ports_[i];
    if (port.type->dtype != DType::kFloat32) continue;
    const std::span values(reinterpret_cast<const float*>(port.data), port.type->count());
    require(std::ranges::none_of(values, i < inputs_ ? would_saturate : is_saturated),
            "{} is beyond the range of its 16-bit floats", i < inputs_ ? "an input" : "a result");
  }
}

}  // namespace edgewise::qnn
