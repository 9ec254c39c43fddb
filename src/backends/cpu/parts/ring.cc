#include "backends/cpu/parts/ring.h"

namespace edgewise::cpu {
namespace {

/// Sums of 8-bit products over such a window are still exact as floats.
constexpr int64_t kTallestWindow = 16;
/// Longer rows go to kernels that need no scratch for them.
constexpr int64_t kMostFloatsPerChannel = 1 << 15;

/// The index in kRingPixels of the group that wastes least of a line.
int best_group(int64_t width) {
  return round_up(width, kRingPixels[0]) < round_up(width, kRingPixels[1]) ? 0 : 1;
}

int64_t computed_width(const Step& step) {
  const int64_t width = step.output().shape()[3];
  return round_up(width, kRingPixels[best_group(width)]);
}

int64_t padded_width(const Step& step) {
  const Slide x = Window2d(step).x;
  return std::max<int64_t>(x.pad_before + step.inputs[0].shape()[3],
                           (computed_width(step) - 1) * x.stride + x.size);
}

}  // namespace

bool Ring::suits(const Step& step, Fold fold) {
  if (step.output().type.rank() != 4 || !SlidingWindow::suits(step)) return false;
  const Window2d window(step);
  const Slide& y = window.y;
  return SlidingWindow::shape_of(window.x, fold) != kTapByTap && y.dilation == 1 &&
         y.stride <= y.size &&
         (fold == Fold::kMax ? y.size == window.x.size : y.size <= kTallestWindow) &&
         padded_width(step) <= kMostFloatsPerChannel / y.size;
}

double Ring::cycles(const Isa& isa, const Step& step, Fold fold, double operations) {
  const Window2d window(step);
  const Shape& y = step.output().shape();
  operations += static_cast<double>(window.taps()) * (fold == Fold::kMax ? 1.5 : 1.1);
  return row_cycles(isa, 1, y[0] * y[2] * computed_width(step) * round_up(y[1], isa.lanes),
                    operations + 2);
}

int64_t Ring::channels_that_fit(const Step& step) {
  constexpr int64_t kFloats = 4096;
  return kFloats / Window2d(step).y.size / padded_width(step);
}

Grid Ring::share_out(const Step& step, int64_t columns, int64_t at_once, int64_t grain,
                     const Workload& workload) {
  constexpr int64_t kFewestLinesForThread = 10, kFewestLinesForTask = 7;
  const int64_t batch = step.output().shape()[0], lines = batch * step.output().shape()[2];
  const int64_t threads = workload.tasks(1);
  const bool by_lines = batch >= threads || lines >= kFewestLinesForThread * threads;
  const int64_t strips =
      std::min(lines, by_lines ? threads : ceil_div(threads, ceil_div(columns, grain)));

  // A strip's tasks differ in their columns if they can, since that repeats nothing.
  const int64_t tasks = ceil_div(workload.fine_tasks(), strips);
  const int64_t blocks = round_up(ceil_div(columns, at_once), ceil_div(threads, strips));
  const Split across(columns, std::min(blocks, tasks), grain);
  const int64_t sweep =
      std::clamp<int64_t>(lines / strips / kFewestLinesForTask, 1, ceil_div(tasks, across.parts()));
  return {Split(lines, strips * sweep), across, sweep};
}

Ring::Ring(const Isa& isa, const Step& step, Fold fold, int64_t pitch, int64_t lines, float padding)
    : window_(step),
      height_(step.inputs[0].shape()[2]),
      output_height_(step.output().shape()[2]),
      output_width_(step.output().shape()[3]),
      pitch_(pitch),
      lines_(
          std::clamp<int64_t>(lines, 1,
                              std::min<int64_t>(step.output().shape()[2],
                                                (kMaxRows - window_.y.size) / window_.y.stride))),
      rows_(std::min((lines_ - 1) * window_.y.stride + window_.y.size, height_)),
      row_floats_(element_count(Shape{padded_width(step), pitch})),
      padding_(padding),
      shape_(SlidingWindow::shape_of(window_.x, fold)),
      group_(best_group(output_width_)),
      windows_(pick(fold == Fold::kMax ? isa.micro->ring_max : isa.micro->ring_convolve)) {}

}  // namespace edgewise::cpu
