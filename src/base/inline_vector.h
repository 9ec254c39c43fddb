#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>

#include "base/error.h"

namespace edgewise {

/// A vector of bounded size that never touches the heap. It holds one item per axis.
template <typename T, size_t Capacity>
class InlineVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  InlineVector() = default;
  InlineVector(size_t size, const T& value) {
    for (size_t i = 0; i < size; ++i) push_back(value);
  }
  InlineVector(std::initializer_list<T> items) { append({items.begin(), items.size()}); }
  explicit InlineVector(std::span<const T> items) { append(items); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == Capacity; }

  T* data() { return items_.data(); }
  const T* data() const { return items_.data(); }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size_; }
  const T* end() const { return data() + size_; }
  T& operator[](size_t i) { return items_[i]; }
  const T& operator[](size_t i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  /// The items before, or from, position `i`.
  std::span<const T> before(size_t i) const { return {data(), i}; }
  std::span<const T> from(size_t i) const { return {data() + i, size_ - i}; }

  void push_back(const T& item) {
    require<UnsupportedError>(!full(), "a tensor has more than {} dimensions, which is the limit",
                              Capacity);
    items_[size_++] = item;
  }
  void pop_back() { --size_; }
  void append(std::span<const T> items) {
    for (const T& item : items) push_back(item);
  }
  void insert(size_t i, const T& item) {
    push_back(item);
    std::rotate(begin() + i, end() - 1, end());
  }
  void erase(size_t i) {
    std::rotate(begin() + i, begin() + i + 1, end());
    pop_back();
  }

  bool operator==(const InlineVector& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<T, Capacity> items_{};
  size_t size_ = 0;
};

}  // namespace edgewise
