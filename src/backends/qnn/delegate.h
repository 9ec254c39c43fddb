// What the planner and the device agree on about a step of the runtime "dsp".
//
// Its op is kDelegate. Its last input is the bytes of an ONNX model, and its other operands are the
// ports of that model, row-major in the host's memory.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "ops/delegate.h"

namespace edgewise::qnn {

inline constexpr std::string_view kRuntime = "dsp";
inline constexpr std::string_view kKernel = "htp_graph";

inline std::string input_name(size_t index) { return fmt::format("edgewise_input_{}", index); }
inline std::string output_name(size_t index) { return fmt::format("edgewise_output_{}", index); }

}  // namespace edgewise::qnn
