#pragma once

#include "program/program.h"

namespace edgewise {

/// Throws unless each step passes its primitive's shape rule and stays within its buffers.
void validate(const Program& program);

}  // namespace edgewise
