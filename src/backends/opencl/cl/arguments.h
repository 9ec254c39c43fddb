// What the host tells a kernel, beyond gpus/descriptors.h. This too is both C++ and OpenCL C.
#ifndef EDGEWISE_BACKENDS_OPENCL_CL_ARGUMENTS_H_
#define EDGEWISE_BACKENDS_OPENCL_CL_ARGUMENTS_H_

#ifdef __cplusplus
#include "backends/gpus/descriptors.h"

namespace edgewise::opencl {
using namespace gpus;
#endif

enum { kLargestTeam = 64 };

/// For each item, y[rows, columns] = scale * x[rows, depth] * w[depth, columns]. A convolution's
/// items are its groups, and its rows the pixels of `output`.
struct Gemm {
  int items, rows, depth, columns;
  struct Matrices x, residual, y;
  struct Index w_items;
  int w_panel_stride, w_depth_stride;
  float scale;
  struct Epilogue epilogue;
  struct FeatureMap input, output;
  struct Axis down, across;
};

/// One loop of a nest, with strides for the output and two inputs.
struct Level {
  int extent;
  int strides[3];
};

enum Operation { kFirst, kAdd, kSub, kMul, kDiv, kMax, kMin, kPRelu, kPow };

/// Rows of `row.extent` elements, one for each iteration of the loops, innermost first.
struct Elements {
  int items, items_in_row;
  int offsets[3];
  struct Level row;
  int depth;
  struct Level loops[kMostLoops];
  int operation;
  float alpha, beta;
};

#ifdef __cplusplus
}  // namespace edgewise::opencl
#endif

#endif  // EDGEWISE_BACKENDS_OPENCL_CL_ARGUMENTS_H_
