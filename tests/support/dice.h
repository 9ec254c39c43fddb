#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "base/shape.h"

namespace edgewise::testing {

/// Seeded choices that are the same with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t seed() { return engine_(); }
  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  size_t index(size_t count) { return engine_() % count; }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  double real(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }

  template <typename T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[index(items.size())];
  }

  int64_t divisor(int64_t number) {
    std::vector<int64_t> divisors;
    for (int64_t i = 1; i <= number; ++i) {
      if (number % i == 0) divisors.push_back(i);
    }
    return divisors[index(divisors.size())];
  }

  Dims permutation(size_t rank) {
    Dims order;
    for (size_t i = 0; i < rank; ++i) order.insert(index(i + 1), static_cast<int64_t>(i));
    return order;
  }

  /// A shape with `count` elements.
  Shape factors(int64_t count, size_t rank) {
    Shape shape;
    while (shape.size() + 1 < rank) {
      shape.push_back(divisor(count));
      count /= shape.back();
    }
    shape.push_back(count);
    return permuted(shape, permutation(rank));
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace edgewise::testing
