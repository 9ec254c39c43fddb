// A Chain is two primitives whose result in between need not be stored: a Linear or a Conv without
// a residual, and then a Conv or a MaxPool. Its inputs are those of the first, and then the weights
// and the bias of the second, if it has any. The rows of a Linear become the pixels of images.
//
// Only the planner makes them, so no graph that is stored or exported has one.
#pragma once

#include <array>

#include "ops/op.h"

namespace edgewise::chain {

inline constexpr size_t kSecondWeights = 3;
inline constexpr size_t kSecondBias = 4;

struct Link {
  std::string op;
  Attributes attributes;
  std::vector<TensorType> inputs;
  TensorType output;
};

/// `between` is the shape of the second's input. The links' types are not read.
Attributes attributes(const Link& first, const Shape& between, const Link& second);

/// Throws if they do not fit each other.
std::array<Link, 2> links(const Signature& chain);

}  // namespace edgewise::chain
