#pragma once

#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// The output of a 3x3 convolution as the square tiles that Winograd computes, in row-major order.
class WinogradTiling {
 public:
  struct Corner {
    int64_t item, y, x;
  };

  static bool suits(const Step& conv) {
    if (conv.output().type.rank() != 4 || conv.inputs[weighted::kWeights].shape()[0] != 1)
      return false;
    const auto fits = [](const Slide& s) {
      return s.size == 3 && s.stride == 1 && s.dilation == 1;
    };
    const Window2d window(conv);
    return fits(window.y) && fits(window.x);
  }

  WinogradTiling(const Step& conv, int64_t side)
      : window_(conv),
        side_(side),
        batch_(conv.output().shape()[0]),
        down_(ceil_div(conv.output().shape()[2], side)),
        across_(ceil_div(conv.output().shape()[3], side)) {}

  int64_t count() const { return batch_ * down_ * across_; }

  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / across_;
    return {line / down_, line % down_ * side_, tile % across_ * side_};
  }

  // These list the pixels that a tile writes or reads, with `outside` for those that `image` lacks.
  template <typename T>
  void point_at_outputs(const Image& image, T* data, int64_t tile, T* outside, T** table) const {
    point(image, data, corner_of(tile), side_, outside, table);
  }
  template <typename T>
  void point_at_inputs(const Image& image, T* data, int64_t tile, T* outside, T** table) const {
    const auto [item, y, x] = corner_of(tile);
    point(image, data, {item, window_.y.source(y, 0), window_.x.source(x, 0)}, side_ + 2, outside,
          table);
  }

  /// Each task has one block of at most `most` tiles.
  Grid share_out(int64_t most, int64_t panels, bool heavy, const Workload& workload) const {
    const int64_t blocks = ceil_div(count(), most);
    return gemm_grid(count(), blocks, panels, heavy || blocks < workload.threads, workload);
  }

 private:
  template <typename T>
  static void point(const Image& image, T* data, const Corner& corner, int64_t side, T* outside,
                    T** table) {
    for (int64_t y = corner.y; y < corner.y + side; ++y) {
      for (int64_t x = corner.x; x < corner.x + side; ++x) {
        const bool inside = y >= 0 && y < image.height && x >= 0 && x < image.width;
        *table++ = inside ? data + image.at(corner.item, y, x) : outside;
      }
    }
  }

  Window2d window_;
  int64_t side_;
  int64_t batch_;
  int64_t down_;
  int64_t across_;
};

}  // namespace edgewise::cpu
