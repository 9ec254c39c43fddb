// The runtime "gpu" as the planner sees it.
#pragma once

#include "plan/runtime.h"
#include "program/device.h"

namespace edgewise::opencl {

/// Plans for a family of GPUs; an empty name means the usual one. Throws if it is unknown.
/// `device` is null or an open one of that family.
std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* device);

}  // namespace edgewise::opencl
