// Checks of what callers feed to a model. They throw InputError.
#pragma once

#include "edgewise/compile.h"
#include "edgewise/tensor.h"
#include "program/stage.h"

namespace edgewise {

/// Puts each of `given` at the place of its name in `expected`, and checks its element type.
/// Allocates only to throw.
void match_inputs(std::span<const TensorInfo> expected, std::span<const TensorView> given,
                  std::span<const TensorView*> matched);

/// `inputs` with the shapes that the arguments of junction 0 give.
std::vector<TensorInfo> with_arguments(std::vector<TensorInfo> inputs,
                                       std::span<const int64_t> arguments);
/// Names the first input of another shape, if there is one. Open inputs may have any that is within
/// their ranges.
void check_shapes(std::span<const TensorInfo> expected, const Ranges& ranges,
                  std::span<const TensorInfo> given);
/// Such as "[1,1..512,?]".
std::string to_string(std::span<const SizeRange> ranges);

/// The inputs of a container with `shapes` filled in. Throws if those contradict them.
std::vector<TensorInfo> with_shapes(std::vector<TensorInfo> compiled, const Shapes& shapes);

/// Whether some dimension is kDynamic.
bool is_open(const TensorInfo& info);
bool is_open(std::span<const TensorInfo> tensors);

/// The shape of each, by its name.
Shapes shapes_of(std::span<const TensorInfo> tensors);
Shapes shapes_of(std::span<const TensorView* const> tensors);

/// Throws unless `data` can hold the tensor `info`.
void check_buffer(const TensorInfo& info, const void* data);

}  // namespace edgewise
