// What the host tells a kernel, beyond gpus/descriptors.h, and the sizes that they must agree on.
// This too is both C++ and CUDA.
#ifndef EDGEWISE_BACKENDS_CUDA_CU_ARGUMENTS_H_
#define EDGEWISE_BACKENDS_CUDA_CU_ARGUMENTS_H_

#ifndef EDGEWISE_BACKENDS_GPUS_DESCRIPTORS_H_  // In a kernel's source, it comes just before.
#include "backends/gpus/descriptors.h"
#endif

namespace edgewise::cuda {

using namespace gpus;

constexpr int kWarp = 32;
/// The threads of a block, in most kernels.
constexpr int kThreads = 256;
/// The elements of a Vector.
constexpr int kLanes = 8;
/// The most bytes that a thread moves at once.
constexpr int kChunk = 16;

/// For each item, y[rows, columns] = x[rows, depth] * w[columns, depth]^T. A convolution's items
/// are its groups, its rows the pixels of `output`, and its depth the channels of each tap.
struct Gemm {
  int items, rows, columns, depth;
  /// The depth is shared out among this many blocks.
  int parts, depth_of_part;
  Matrices x, w, residual, y;
  Epilogue epilogue;
  FeatureMap input, output;
  Axis down, across;
  /// Those that a group reads.
  int channels;
};

/// The bytes of each row that a GEMM stages at once.
constexpr int kStageBytes = 64;
/// The columns that a warp computes.
constexpr int kWarpColumns = 32;

/// What a block of a GEMM computes.
struct Tile {
  int rows, columns;
  /// The rows that a warp computes.
  int warp_rows;
  /// How many slices of the depth are in shared memory, or on their way there.
  int stages;
};

struct Attend {
  int queries, keys, depth, width;
  float scale;
  Matrices q, k, v, y;
  /// Only what it says of the mask.
  Normalization softmax;
};

/// A block of attention has a warp for each 16 queries.
constexpr int kQueriesOfBlock = 64;
/// It takes so many keys at once that one query's weights for them have this many bytes.
constexpr int kWeightBytes = 128;

/// How many neighbours share their loads in a depthwise convolution.
constexpr int kPixels = 4;
/// Such threads need many registers, so more of them fit a processor if their blocks are small.
constexpr int kDepthwiseThreads = 128;
/// How many vectors a block of a reduction has side by side, if they go across its results.
constexpr int kVectorsAcross = 4;

/// Where a tensor's elements are, in the order in which the output stores them. Loops are innermost
/// first, and there is at least one.
struct Walk {
  int offset, depth;
  int extents[kMostLoops], strides[kMostLoops];
};

/// The steps of an elementwise chain. Each takes the value of the one before, and perhaps an input.
constexpr int kMostLinks = 4;

struct Elements {
  int count;
  /// Input 0 starts the chain, and link i has input i + 1.
  Walk y, x[kMostLinks + 1];
  float alpha[kMostLinks], beta[kMostLinks];
};

}  // namespace edgewise::cuda

#endif  // EDGEWISE_BACKENDS_CUDA_CU_ARGUMENTS_H_
