// The runtime "dsp" as a session sees it. It needs no planner.
#pragma once

#include "program/device.h"

namespace edgewise::qnn {

Driver driver();

}  // namespace edgewise::qnn
