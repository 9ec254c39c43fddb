#pragma once

#include <algorithm>
#include <cstdint>

namespace edgewise::evaluation {

struct Box {
  float left = 0, top = 0, right = 0, bottom = 0;

  double area() const {
    return std::max(double{right} - left, 0.0) * std::max(double{bottom} - top, 0.0);
  }
  double shared_area(const Box& other) const {
    return Box{std::max(left, other.left), std::max(top, other.top), std::min(right, other.right),
               std::min(bottom, other.bottom)}
        .area();
  }
  /// The intersection over the union.
  double iou(const Box& other) const {
    const double shared = shared_area(other);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

struct Detection {
  Box box;
  float score = 0;
  int32_t label = 0;
};

/// A box of the truth. A crowd stands for any number of objects, none of which need be found.
struct Annotation {
  Box box;
  int64_t category = 0;
  bool is_crowd = false;
};

}  // namespace edgewise::evaluation
