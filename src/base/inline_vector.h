#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <ranges>
#include <span>
#include <utility>

#include "base/error.h"

namespace edgewise {

/// A vector of bounded size that never touches the heap. It holds one item per axis. Making and
/// copying it costs only as much as the items that it has.
template <typename T, size_t Capacity>
class InlineVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  InlineVector() {}  // NOLINT(modernize-use-equals-default): that would make all the items.
  InlineVector(size_t size, const T& value) {
    for (size_t i = 0; i < size; ++i) push_back(value);
  }
  InlineVector(std::initializer_list<T> items) { append(items); }
  template <std::ranges::contiguous_range Items>
  requires std::convertible_to<std::ranges::range_value_t<Items>, T>
  explicit InlineVector(const Items& items) { append(items); }
  template <std::convertible_to<T> Other>
  InlineVector(const InlineVector<Other, Capacity>& other) {
    append(other);
  }
  InlineVector(const InlineVector& other) { *this = other; }
  InlineVector& operator=(const InlineVector& other) {
    size_ = other.size_;
    for (size_t i = 0; i < size_ && this != &other; ++i) std::construct_at(items_ + i, other[i]);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == Capacity; }

  T* data() { return items_; }
  const T* data() const { return items_; }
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
    std::construct_at(items_ + size_++, item);
  }
  void pop_back() { --size_; }
  template <typename Items = std::initializer_list<T>>
  void append(const Items& items) {
    for (const auto& item : items) push_back(item);
  }
  void insert(size_t i, const T& item) {
    push_back(item);
    std::rotate(begin() + i, end() - 1, end());
  }
  void erase(size_t i) {
    std::rotate(begin() + i, begin() + i + 1, end());
    pop_back();
  }

  template <typename Other>
  bool operator==(const InlineVector<Other, Capacity>& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  static_assert(std::is_trivially_destructible_v<T>);

  size_t size_ = 0;
  union {
    T items_[Capacity];
  };
};

}  // namespace edgewise
