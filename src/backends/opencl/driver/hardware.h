#pragma once

#include "backends/opencl/driver/api.h"
#include "backends/opencl/family.h"
#include "edgewise/devices.h"

namespace edgewise::opencl {

/// An OpenCL device, and what it says of itself.
struct Hardware {
  Api api;
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  cl_device_type type = 0;
  DeviceInfo info;
  /// Its vendor, name and versions. A compiled program is good for no other.
  std::string identity;
  std::string extensions;
  Group largest_group{1, 1};
  /// The most texels in an image of a buffer. 0 if it has no images.
  int64_t image_texels = 0;
  /// Whether it computes in float16 as IEEE 754 does. Rounding to zero would hide an overflow, as
  /// would a lack of infinities, and without subnormals small products would be lost.
  bool exact_float16 = false;

  bool has(std::string_view extension) const;
  bool is_cpu() const { return (type & CL_DEVICE_TYPE_CPU) != 0; }
};

/// The devices of the first library that has a usable one, the one to use first. That is the one
/// that EDGEWISE_GPU_DEVICE names or else, if there is one, a real GPU. Throws with the
/// reason and the cure if none is usable.
std::vector<Hardware> find_hardware();

}  // namespace edgewise::opencl
