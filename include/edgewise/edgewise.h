#pragma once

#include <string_view>

#include "edgewise/advise.h"
#include "edgewise/axes.h"
#include "edgewise/compare.h"
#include "edgewise/compile.h"
#include "edgewise/custom_op.h"
#include "edgewise/error.h"
#include "edgewise/evaluate.h"
#include "edgewise/export.h"
#include "edgewise/file_guard.h"
#include "edgewise/generator.h"
#include "edgewise/image.h"
#include "edgewise/interrupt.h"
#include "edgewise/quantize.h"
#include "edgewise/report.h"
#include "edgewise/session.h"
#include "edgewise/system.h"
#include "edgewise/tensor_data.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// The release, such as "0.1.0".
std::string_view version();

}  // namespace edgewise
#pragma GCC visibility pop
