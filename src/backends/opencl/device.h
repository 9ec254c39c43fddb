// The runtime "gpu" as a session sees it. It needs no planner.
#pragma once

#include "program/device.h"

namespace edgewise::opencl {

Driver driver();

}  // namespace edgewise::opencl
