#include "ops/selection.h"

#include <numeric>

#include "base/interrupt.h"
#include "ops/elements.h"

namespace edgewise::ops {
namespace {

TensorType indices(const Shape& shape) { return {DType::kInt64, shape}; }

std::span<int64_t> zeroed(const TensorRef& indices) {
  const std::span all(static_cast<int64_t*>(indices.data), indices.count());
  std::ranges::fill(all, 0);
  return all;
}

struct Box {
  Box(const float* numbers, bool centred) {
    for (const size_t i : {0, 1}) {
      const float a = numbers[i], b = numbers[i + 2];
      low[i] = centred ? a - b / 2 : std::min(a, b);
      high[i] = centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    float common = 1;
    for (const size_t i : {0, 1}) {
      const float side = std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]);
      if (side <= 0) return false;
      common *= side;
    }
    return common / (area() + other.area() - common) > threshold;
  }

  std::array<float, 2> low;
  std::array<float, 2> high;
};

}  // namespace

TensorTypes TopIndices::infer(const Signature& s) const {
  const Size n = s.only_input(2).shape[1];
  require(k >= 0 && k <= n, "k is {}, but there are {} elements to choose from", k, n);
  return {indices({s.inputs[0].shape[0], k})};
}

void TopIndices::evaluate(const Evaluation& e) const {
  const TensorRef& x = e.inputs[0];
  const int64_t n = x.shape[1];
  const std::span<int64_t> results = zeroed(e.outputs[0]);
  int64_t comparisons = 0;
  for (int64_t row = 0; row < x.shape[0] && k > 0; ++row) {
    const auto is_better = [&](int64_t a, int64_t b) {
      stop_if_interrupted(comparisons++);
      if (sorts_before(x, row * n + a, row * n + b)) return !largest;
      return sorts_before(x, row * n + b, row * n + a) ? largest : a < b;
    };
    // The worst that is kept so far is at the top of the heap.
    const std::span heap = results.subspan(row * k, k);
    std::iota(heap.begin(), heap.end(), 0);
    std::ranges::make_heap(heap, is_better);
    for (int64_t i = k; i < n; ++i) {
      if (!is_better(i, heap.front())) continue;
      std::ranges::pop_heap(heap, is_better);
      heap.back() = i;
      std::ranges::push_heap(heap, is_better);
    }
    std::ranges::sort_heap(heap, is_better);
  }
}

TensorTypes NonZero::infer(const Signature& s) const {
  s.expect_inputs(1);
  return {indices({std::ssize(s.inputs[0].shape), s.inputs[0].count()}), indices({})};
}

void NonZero::evaluate(const Evaluation& e) const {
  const TensorRef& x = e.inputs[0];
  const std::span<int64_t> coordinates = zeroed(e.outputs[0]);
  int64_t found = 0;
  for (int64_t i = 0, n = x.count(); i < n; ++i) {
    if (x.get(i) == 0) continue;
    int64_t rest = i;
    for (size_t axis = x.rank(); axis-- > 0; rest /= x.shape[axis]) {
      coordinates[axis * n + found] = rest % x.shape[axis];
    }
    ++found;
  }
  e.outputs[1].set_int(0, found);
}

TensorTypes Unique::infer(const Signature& s) const {
  const TensorType list = indices({s.only_input(2).shape[0]});
  return {list, indices({}), list, list, list};
}

void Unique::evaluate(const Evaluation& e) const {
  const TensorRef& x = e.inputs[0];
  const std::span<int64_t> firsts = zeroed(e.outputs[0]), groups = zeroed(e.outputs[2]);
  const std::span<int64_t> counts = zeroed(e.outputs[3]), order = zeroed(e.outputs[4]);
  int64_t comparisons = 0;
  const auto compare = [&, length = x.shape[1]](int64_t a, int64_t b) {
    stop_if_interrupted(comparisons++);
    for (int64_t i = 0; i < length; ++i) {
      if (sorts_before(x, a * length + i, b * length + i)) return -1;
      if (sorts_before(x, b * length + i, a * length + i)) return 1;
    }
    return 0;
  };
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    const int sign = compare(a, b);
    return sign != 0 ? sign < 0 : a < b;
  });

  // At first, each row names its group by that group's first row.
  int64_t found = 0;
  for (const int64_t row : order) {
    if (found == 0 || compare(firsts[found - 1], row) != 0) firsts[found++] = row;
    groups[row] = firsts[found - 1];
  }
  if (!sorted) std::ranges::sort(firsts.first(found));
  for (int64_t group = 0; group < found; ++group) order[firsts[group]] = group;
  for (int64_t& group : groups) ++counts[group = order[group]];
  e.outputs[1].set_int(0, found);
}

TensorTypes NonMaxSuppression::infer(const Signature& s) const {
  s.expect_inputs(4);
  s.expect_rank(1, 3);
  const Shape& scores = s.inputs[1].shape;
  s.expect_type(0, {DType::kFloat32, {scores[0], scores[2], 4}});
  s.expect_type(1, {DType::kFloat32, scores});
  for (const size_t i : {2, 3}) s.expect_type(i, {DType::kFloat32, {}});
  const Size kept = clamp(most, 0, scores[2]);
  return {indices({scores[0] * scores[1] * kept, 3}), indices({}), indices({scores[2]})};
}

void NonMaxSuppression::evaluate(const Evaluation& e) const {
  const int64_t lists = element_count(e.inputs[1].shape.before(2));
  const int64_t classes = e.inputs[1].shape[1], n = e.inputs[1].shape[2];
  const auto most_overlap = static_cast<float>(e.inputs[2].get(0));
  const auto least_score = static_cast<float>(e.inputs[3].get(0));
  require(most_overlap >= 0 && most_overlap <= 1, "iou_threshold must be from 0 to 1");
  const std::span<int64_t> triples = zeroed(e.outputs[0]), heap = zeroed(e.outputs[2]);

  int64_t found = 0;
  for (int64_t list = 0; list < lists && n > 0; ++list) {
    const auto* boxes = static_cast<const float*>(e.inputs[0].address(list / classes * n * 4));
    const auto* scores = static_cast<const float*>(e.inputs[1].address(list * n));
    const auto is_worse = [&](int64_t a, int64_t b) {
      return scores[a] != scores[b] ? scores[a] < scores[b] : a > b;
    };
    auto end = heap.begin();
    for (int64_t i = 0; i < n; ++i) {
      if (scores[i] > least_score) *end++ = i;
    }
    std::make_heap(heap.begin(), end, is_worse);
    for (const int64_t first = found; end != heap.begin() && found - first < most;) {
      stop_if_interrupted(end - heap.begin());
      std::pop_heap(heap.begin(), end--, is_worse);
      const Box box(boxes + *end * 4, centred);
      int64_t kept = first;
      while (kept < found &&
             !box.overlaps({boxes + triples[kept * 3 + 2] * 4, centred}, most_overlap)) {
        ++kept;
      }
      if (kept < found) continue;
      std::ranges::copy(std::array{list / classes, list % classes, *end}, &triples[3 * found++]);
    }
  }
  e.outputs[1].set_int(0, found);
}

}  // namespace edgewise::ops
