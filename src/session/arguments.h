// Checks of what callers pass to a session.
#pragma once

#include <span>
#include <vector>

#include "edgewise/session.h"

namespace edgewise {

/// Puts each of `given` at the place of its name in `expected`, and checks its element type.
/// Allocates only to throw.
void match_inputs(std::span<const TensorInfo> expected, std::span<const TensorView> given,
                  std::span<const TensorView*> matched);

bool have_shapes(std::span<const TensorInfo> expected, std::span<const TensorView* const> matched);
/// Throws an error that names the first input of another shape, if there is one.
void check_shapes(std::span<const TensorInfo> expected, std::span<const TensorView* const> matched);

/// Throws if `shapes` contradicts the inputs of a container.
void check_shapes(std::span<const TensorInfo> compiled, const Shapes& shapes);

/// Whether some dimension is kDynamic.
bool is_open(const TensorInfo& info);

/// The shape of each, by its name.
Shapes shapes_of(std::span<const TensorInfo> tensors);
Shapes shapes_of(std::span<const TensorView* const> tensors);

/// Throws unless `data` can hold the tensor `info`.
void check_buffer(const TensorInfo& info, const void* data);

}  // namespace edgewise
