// How the host describes tensors to a GPU's kernels. This is C++, CUDA and OpenCL C at once, so it
// holds only ints and floats. Positions and strides count elements.
#ifndef EDGEWISE_BACKENDS_GPUS_DESCRIPTORS_H_
#define EDGEWISE_BACKENDS_GPUS_DESCRIPTORS_H_

#ifdef __cplusplus
namespace edgewise::gpus {
#endif

enum { kIndexModes = 4, kMostLoops = 16, kMostTaps = 4 };

/// A layout of a few modes, innermost first. If there is only one, the first extent is 0.
struct Index {
  int offset;
  int extents[kIndexModes - 1];
  int strides[kIndexModes];
};

/// A batch of matrices.
struct Matrices {
  struct Index items;
  struct Index rows;
  int column_stride;
};

/// A batch of images, which are not to be confused with OpenCL's image objects.
struct FeatureMap {
  int offset;
  int item_stride, channel_stride, row_stride, column_stride;
  int items, channels, height, width;
};

/// See Slide.
struct Axis {
  int size, stride, dilation, pad_before, pad_after;
};

/// What is done to a sum before it is stored.
struct Epilogue {
  int bias;
  int has_residual;
  float alpha, beta;
};

/// Each channel by itself, through a window.
struct SlidingWindow {
  struct FeatureMap x, residual, y;
  struct Axis down, across;
  int counts_pads;
  struct Epilogue epilogue;
};

/// The input positions whose weighted sum is one output position.
struct Samples {
  int count;
  int indices[kMostTaps];
  float weights[kMostTaps];
};

struct Normalization {
  int rows, columns;
  struct Index x, y;
  // Of LayerNorm.
  int scale, bias;
  float epsilon;
  // Of attention.
  int has_mask, has_fill, zero_nan, zero_blind;
  struct Index mask;
  int mask_stride;
  float fill, cutoff;
};

/// Folds `length` elements into one. There are `rows` rows of `width` adjacent results.
struct Fold {
  int rows, width, length;
  struct Index x, y, along;
  float divisor;
};

#ifdef __cplusplus
}  // namespace edgewise::gpus
#endif

#endif  // EDGEWISE_BACKENDS_GPUS_DESCRIPTORS_H_
