// Checks of what callers pass to a session.
#pragma once

#include <span>
#include <vector>

#include "edgewise/session.h"

namespace edgewise {

/// Throws unless the list names known runtimes, of which one is present. Gives a notice for each
/// absent one that comes before it.
void check_runtimes(const SessionOptions& options);

/// The number of threads that `options` asks for.
int thread_count(const SessionOptions& options);

/// Puts each of `given` at the place of its name in `expected`, and checks its element type.
/// Allocates only to throw.
void match_inputs(std::span<const TensorInfo> expected, std::span<const TensorView> given,
                  std::span<const TensorView*> matched);

bool have_shapes(std::span<const TensorInfo> expected, std::span<const TensorView* const> matched);
/// Throws an error that names the first input of another shape, if there is one.
void check_shapes(std::span<const TensorInfo> expected, std::span<const TensorView* const> matched);

/// Throws unless `data` can hold the tensor `info`.
void check_buffer(const TensorInfo& info, const void* data);

}  // namespace edgewise
