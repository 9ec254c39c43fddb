// The parts of Winograd convolution: its tiles, the test of their inputs, and its weights.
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
    return GemmWork{count(), blocks, panels, heavy || blocks < workload.threads}.share_out(
        workload);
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

/// The inputs of one Winograd tile.
struct WinogradTile {
  const float* const* pixels;  ///< (side + 2)^2, row by row.
  int64_t side;
  int64_t channels;
  /// How many of its rows and columns of outputs are inside the image.
  int64_t height;
  int64_t width;
  /// The sum of the squares of all inputs.
  float energy;
};

/// Whether Winograd changes only the rounding of this tile.
///
/// Its transforms mix all inputs of a tile, so each output gets the rounding errors of the largest.
/// That is harmless if the inputs are of like size. It is not if one is NaN, infinite or huge, or
/// if some output's own 3x3 window holds only zeros or far smaller values.
bool suits_winograd(const Microkernels& micro, const WinogradTile& tile);

/// Whether the pixels in the centres of its windows are all equal, and not zero.
bool is_flat(const WinogradTile& tile);

/// Writes weights [1, outputs, inputs, 3, 3] for F(side, 3), as
/// [panel][position][input][column of the panel].
void transform_winograd_weights(const Tensor& weights, int side, int64_t panel_width,
                                float* packed);

/// Undoes that for one panel, whose positions have `filters` floats each, and writes [tap][filter].
/// The weights come back rounded, but a zero comes back as a zero.
void recover_winograd_weights(const float* panel, int side, int64_t filters, float* taps);

}  // namespace edgewise::cpu
