// How the tensors of an exported model hold the values of a graph, and what it takes to change
// that.
#pragma once

#include "base/moves.h"

namespace edgewise::onnx {

/// How an ONNX tensor holds a value: element i of the value is its element layout.at(i).
struct Frame {
  /// Row-major.
  static Frame of(const Shape& shape, bool is_image = false) {
    return {shape, Layout::identity(element_count(shape)), is_image};
  }

  /// Whether it holds each element once, and nothing else.
  bool is_whole() const {
    return layout.is_permutation() && layout.count() == element_count(shape);
  }
  /// The tensor that the model's reader has in its place, which is no image.
  std::optional<Frame> stored() const;
  /// The image whose stored() is this.
  std::optional<Frame> as_image() const;

  bool operator==(const Frame&) const = default;

  Shape shape;
  Layout layout;
  /// Its axes are batch, channels and pixels, and the model's reader will move the channels last.
  bool is_image = false;
};

/// A way to make one tensor from another.
struct Route {
  std::vector<Move> written;
  /// What is left of them, and of the reader's own transposes, once those that cancel are gone.
  std::vector<Move> executed;
};

/// Lays out the value that `from` holds in row-major order, as a tensor of shape `to`. Empty if
/// that takes a Gather.
std::optional<Route> find_route(const Frame& from, const Shape& to, bool to_image, size_t max_rank);

/// A view of a value that is to be broadcast to `frame`, and its shape. That has size 1 along the
/// axes on which the value only repeats, as `places` shows, which is where its elements are.
Frame narrowed(const Layout& places, const Frame& frame);

/// How a form reads one operand.
struct Need {
  /// The view of the operand that it reads, and its shape. `places` is where the elements are.
  Frame view_of(const Layout& places) const {
    return broadcasts ? narrowed(places, frame)
                      : Frame{frame.shape, frame.layout.inverse(), frame.is_image};
  }
  bool operator==(const Need&) const = default;

  Frame frame;
  /// If so, an axis along which the operand only repeats has one element.
  bool broadcasts = false;
};

}  // namespace edgewise::onnx
