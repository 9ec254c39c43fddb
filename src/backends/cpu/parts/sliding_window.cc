#include "backends/cpu/parts/sliding_window.h"

namespace edgewise::cpu {
namespace {

/// Larger windows than this go to other kernels, which need no table of taps.
constexpr int64_t kMaxTaps = 1 << 16;
/// So do images with more taps than this along one axis, since each axis has tables too.
constexpr int64_t kMaxAxisTaps = 1 << 27;

int64_t width_of(const Step& step) { return element_count(step.output().shape().from(3)); }

}  // namespace

bool SlidingWindow::suits(const Step& step) {
  if (!is_image(step.output())) return false;
  const Window2d window(step);
  return window.y.size <= kMaxTaps / window.x.size &&
         step.output().shape()[2] <= kMaxAxisTaps / window.y.size &&
         width_of(step) <= kMaxAxisTaps / window.x.size;
}

int SlidingWindow::shape_of(const Slide& x, Fold fold) {
  for (int i = 0; i < kTapByTap; ++i) {
    const WindowShape shape = kWindowShapes[i];
    if (x.size == shape.taps && x.stride == shape.stride && x.dilation == 1 &&
        is_unrolled(shape, fold))
      return i;
  }
  return kTapByTap;
}

bool SlidingWindow::is_depthwise(const Step& conv) {
  const Shape& weights = conv.inputs[weighted::kWeights].shape();
  return weights[1] == 1 && weights[2] == 1;
}

Operand SlidingWindow::packed_weights(const Isa& isa, const Step& conv) {
  Operand weights = conv.inputs[weighted::kWeights];
  Shape packed = weights.shape();
  packed[0] = round_up(packed[0], isa.lanes);
  weights.layout =
      Layout::ordered({packed[0] / isa.lanes, isa.lanes, element_count(packed.from(3))}, {0, 2, 1});
  weights.packed_shape = packed;
  return weights;
}

double SlidingWindow::cycles(const Isa& isa, const Step& step, Fold fold, double operations) {
  const Window2d window(step);
  const Shape& y = step.output().shape();
  const double per_tap = shape_of(window.x, fold) == kTapByTap ? 2 : 1.5;
  const int64_t pixels = y[0] * y[2] * round_up(width_of(step), kWindowPixels);
  operations += static_cast<double>(window.taps()) * per_tap + 4;
  return overlapped(row_cycles(isa, pixels, y[1], operations), traffic_cycles(isa, step));
}

SlidingWindow::SlidingWindow(const Step& step, const Image& input, int shape_index)
    : input_(input),
      window_(step),
      shape_(shape_index),
      runs_per_row_(window_.x.size / kWindowShapes[shape_].taps) {
  const WindowShape shape = kWindowShapes[shape_];
  const int64_t width = width_of(step), groups = ceil_div(width, kWindowPixels);
  for (int64_t run = 0; run < runs_per_row_; ++run) {
    for (int64_t first = 0; first < width; first += kWindowPixels) {
      const int64_t pixels = std::min<int64_t>(kWindowPixels, width - first);
      uint32_t& mask = masks_.emplace_back();
      for (int64_t j = 0; j < (pixels - 1) * shape.stride + shape.taps; ++j) {
        const int64_t column = window_.x.source(first, run) + j * column_step();
        if (column >= 0 && column < input.width) mask |= 1U << j;
      }
    }
  }
  for (int64_t y = 0; y < window_.y.size; ++y) {
    for (int64_t run = 0; run < runs_per_row_; ++run) {
      const int64_t offset =
          y * window_.y.dilation * input.row_stride + window_.x.source(0, run) * input.pixel_stride;
      runs_.push_back({offset, y * window_.x.size + run, &masks_[run * groups]});
    }
  }
}

SlidingWindow::Row SlidingWindow::row(int64_t item, int64_t y) const {
  const Slide& down = window_.y;
  const int64_t top = down.source(y, 0);
  const auto runs_above = [&](int64_t limit) {
    return std::min(ceil_div(std::max<int64_t>(limit - top, 0), down.dilation), down.size) *
           runs_per_row_;
  };
  return {input_.at(item, top, 0), {runs_above(0), runs_above(input_.height) - runs_above(0)}};
}

}  // namespace edgewise::cpu
