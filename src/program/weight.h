#pragma once

#include "program/stage.h"

namespace edgewise {

/// Writes packed weights that are more than a rearrangement of the source, such as Winograd's.
using WeightTransform = std::function<void(const Tensor& source, std::byte* packed)>;

/// How to make one buffer of packed weights. Recipes are carried out one at a time, so writing a
/// container never holds all packed weights in memory.
struct WeightRecipe {
  /// The graph's constant, and its id there. The id is negative for what a runtime made up.
  Tensor source;
  int32_t value = 0;
  /// The source is padded with zeros to `shape`, then stored in `layout`.
  Shape shape;
  Layout layout;
  /// If set, it does that instead.
  WeightTransform transform;

  int64_t bytes() const;
  /// A constant has at most one transform for each packed shape.
  bool makes_same_as(const WeightRecipe& other) const {
    return value >= 0 && value == other.value && shape == other.shape && layout == other.layout &&
           (transform == nullptr) == (other.transform == nullptr);
  }
  /// Whether two transforms give the same bytes if their sources are stored in the same bytes.
  bool packs_like(const WeightRecipe& other) const {
    return source.type() == other.source.type() && source.layout() == other.source.layout() &&
           shape == other.shape && layout == other.layout;
  }
  /// Writes all of the bytes() bytes at `packed`.
  void pack(std::byte* packed) const;
};

/// The view that cuts a tensor of shape `padded` back to `shape`.
Layout crop(const Shape& padded, const Shape& shape);

/// A program whose weights are still to be packed.
struct Plan {
  Program program;
  std::vector<WeightRecipe> recipes;
  /// The compiler fills these in. Without parameters, they are fixed_links().
  StageLinks links;
};

/// Packs the weights into memory.
Program with_packed_weights(Plan plan);

}  // namespace edgewise
