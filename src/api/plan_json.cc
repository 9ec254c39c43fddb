#include "api/plan_json.h"

#include "ops/op.h"

namespace edgewise {
namespace {

constexpr double kNanosecondsPerMillisecond = 1e6;

Json to_json(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    list.push_back(
        {{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}});
  }
  return list;
}

int64_t macs_of(const Step& step) {
  const Op& op = find_op(step.op);
  return op.macs ? step.tiles * op.macs({step.attributes, step.input_types()}) : 0;
}

Json to_json(const Step& step) {
  Json runners_up = Json::array();
  for (const RunnerUp& other : step.runners_up) {
    runners_up.push_back(
        {{"kernel", other.kernel},
         {"layout", other.layout},
         {"estimated_ms", other.nanoseconds / kNanosecondsPerMillisecond},
         {"conversion_ms", other.conversion_nanoseconds / kNanosecondsPerMillisecond},
         {"measured", other.measured}});
  }
  return {{"kernel", step.kernel},
          {"op", step.op},
          {"runtime", step.runtime},
          {"precision", name_of(step.output().type.dtype)},
          {"nodes", step.sources},
          {"copy", step.is_copy()},
          {"shape", to_ints(step.output().shape())},
          {"layout", describe_layout(step.output())},
          {"tiles", step.tiles},
          {"macs", macs_of(step)},
          {"bytes", step.bytes_moved()},
          {"estimated_ms", step.nanoseconds / kNanosecondsPerMillisecond},
          {"measured", step.measured},
          {"runners_up", runners_up}};
}

}  // namespace

Json plan_to_json(const Program& program, int64_t scratch_bytes) {
  int64_t weight_bytes = 0, macs = 0;
  for (const Bytes& weights : program.weights) weight_bytes += static_cast<int64_t>(weights.size);
  Json steps = Json::array();
  for (const Step& step : program.steps) {
    macs += macs_of(step);
    steps.push_back(to_json(step));
  }
  return {{"cpu", program.target.cpu},
          {"kernel_set", program.target.kernel_set},
          {"arena_bytes", program.arena_bytes},
          {"peak_live_bytes", program.peak_live_bytes},
          {"scratch_bytes", scratch_bytes},
          {"weight_bytes", weight_bytes},
          {"macs", macs},
          {"inputs", to_json(program.inputs)},
          {"outputs", to_json(program.outputs)},
          {"steps", steps}};
}

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace edgewise
