#include "backends/opencl/driver/context.h"

#include <CL/cl_ext.h>

namespace edgewise::opencl {
namespace {

using Hint = PerfProfile::Hint;

/// A property that an extension adds, and its values.
struct HintProperty {
  std::string_view extension;
  int name;
  int low;
  int normal;
  int high;
};

// Khronos's headers lack Qualcomm's numbers.
constexpr HintProperty kContextHints[] = {
    {"cl_qcom_perf_hint", 0x40C2, 0x40C5, 0x40C4, 0x40C3},
    {"cl_qcom_priority_hint", 0x40C9, 0x40CC, 0x40CB, 0x40CA}};
constexpr HintProperty kQueueHints[] = {
    {"cl_khr_priority_hints", CL_QUEUE_PRIORITY_KHR, CL_QUEUE_PRIORITY_LOW_KHR,
     CL_QUEUE_PRIORITY_MED_KHR, CL_QUEUE_PRIORITY_HIGH_KHR},
    {"cl_khr_throttle_hints", CL_QUEUE_THROTTLE_KHR, CL_QUEUE_THROTTLE_LOW_KHR,
     CL_QUEUE_THROTTLE_MED_KHR, CL_QUEUE_THROTTLE_HIGH_KHR}};

template <typename Property>
std::vector<Property> hints_for(const Hardware& hardware, std::span<const HintProperty> known,
                                Hint hint) {
  std::vector<Property> list;
  for (const HintProperty& each : known) {
    if (hint == Hint::kNone || !hardware.has(each.extension)) continue;
    list.push_back(each.name);
    list.push_back(hint == Hint::kLow ? each.low : hint == Hint::kHigh ? each.high : each.normal);
  }
  return list;
}

}  // namespace

Context::Context(Hardware hardware, Hint hint) : hardware_(std::move(hardware)), hint_(hint) {
  auto properties = hints_for<cl_context_properties>(hardware_, kContextHints, hint);
  properties.insert(
      properties.end(),
      {CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(hardware_.platform), 0});
  context_ = create("open the device", api().clCreateContext, api().clReleaseContext,
                    properties.data(), 1, &hardware_.id, nullptr, nullptr);
}

Handle<cl_command_queue> Context::make_queue(bool profiles) const {
  const cl_command_queue_properties flags = profiles ? CL_QUEUE_PROFILING_ENABLE : 0;
  auto properties = hints_for<cl_queue_properties>(hardware_, kQueueHints, hint_);
  if (!properties.empty() && api().clCreateCommandQueueWithProperties != nullptr) {
    properties.insert(properties.end(), {CL_QUEUE_PROPERTIES, flags, 0});
    // A driver may refuse a priority to an ordinary process, and it is only a hint.
    cl_command_queue queue =
        api().clCreateCommandQueueWithProperties(get(), hardware_.id, properties.data(), nullptr);
    if (queue != nullptr) return {queue, {api().clReleaseCommandQueue}};
  }
  return create("make a queue", api().clCreateCommandQueue, api().clReleaseCommandQueue, get(),
                hardware_.id, flags);
}

Handle<cl_mem> Context::make_buffer(int64_t bytes) const {
  return create("allocate a buffer", api().clCreateBuffer, api().clReleaseMemObject, get(),
                CL_MEM_READ_WRITE, bytes, nullptr);
}

Handle<cl_mem> Context::make_image(cl_mem buffer, int64_t elements, bool float16) const {
  if (elements / 4 > hardware_.image_texels) return nullptr;
  const cl_image_format format{CL_RGBA,
                               static_cast<cl_channel_type>(float16 ? CL_HALF_FLOAT : CL_FLOAT)};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
  description.image_width = elements / 4;
  description.buffer = buffer;
  return {api().clCreateImage(get(), CL_MEM_READ_ONLY, &format, &description, nullptr, nullptr),
          {api().clReleaseMemObject}};
}

}  // namespace edgewise::opencl
