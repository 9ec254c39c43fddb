#include "report/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "report/step_text.h"

namespace edgewise {
namespace {

using Status = Agreement::Status;

Ints squeezed(std::span<const int64_t> shape) {
  Ints sizes(shape.begin(), shape.end());
  std::erase(sizes, 1);
  return sizes;
}

bool fits(std::span<const int64_t> shape, std::span<const int64_t> wanted) {
  return std::ranges::equal(
      shape, wanted, [](int64_t size, int64_t want) { return want == kDynamic || size == want; });
}

/// `shape`, with the axes from `middle` on moved ahead of the others after the first.
Ints rotated(Ints shape, size_t middle) {
  std::rotate(shape.begin() + 1, shape.begin() + middle, shape.end());
  return shape;
}

Tensor rotated(const Tensor& tensor, size_t middle) {
  const Ints shape = to_ints(tensor.shape());
  int64_t rows = 1, columns = 1;
  for (size_t i = 1; i < shape.size(); ++i) (i < middle ? rows : columns) *= shape[i];
  Tensor result({tensor.dtype(), Shape(rotated(shape, middle))});
  const TensorRef from = tensor.ref(), to = result.ref();
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const int64_t item = i / (rows * columns), row = i / columns % rows, column = i % columns;
    std::memcpy(to.address((item * columns + column) * rows + row), from.address(i),
                size_of(from.dtype));
  }
  return result;
}

/// Keeps the worst of the outputs that it is shown.
class Judge {
 public:
  explicit Judge(double tolerance) : tolerance_(tolerance) {}

  void show(const TensorInfo& output, std::span<const double> a, std::span<const double> b) {
    double largest = 0, difference = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      if (std::isfinite(a[i]) && std::isfinite(b[i])) {
        largest = std::max({largest, std::abs(a[i]), std::abs(b[i])});
        difference = std::max(difference, std::abs(a[i] - b[i]));
      } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
        return refuse(fmt::format("'{}' has {} in A where B has {}", output.name, a[i], b[i]));
      }
    }
    const double error = difference == 0 ? 0 : difference / largest;
    worst_ = std::max(worst_, error);
    const double allowed = is_float(output.dtype) ? tolerance_ : 0;
    if (error > allowed) {
      refuse(fmt::format("'{}' differs by {:.2g} of its largest value, where {:g} is allowed",
                         output.name, error, allowed));
    }
  }

  void refuse(std::string reason) {
    if (reason_.empty()) reason_ = std::move(reason);
  }

  Agreement verdict(std::string_view basis) const {
    if (!reason_.empty()) return {Status::kDisagree, worst_, reason_};
    return {Status::kAgree, worst_,
            fmt::format("{} differ by at most {:.2g} of the largest value", basis, worst_)};
  }

 private:
  double tolerance_;
  double worst_ = 0;
  std::string reason_;
};

Agreement different_counts(size_t a, size_t b) {
  return {Status::kDisagree, {}, fmt::format("A has {} of them and B has {}", a, b)};
}

std::string different_shapes(const TensorInfo& a, const TensorInfo& b) {
  return fmt::format("A gives {} and B gives {}", to_text(a), to_text(b));
}

}  // namespace

std::optional<std::vector<size_t>> counterparts(std::span<const TensorInfo> a,
                                                std::span<const TensorInfo> b) {
  if (a.size() != b.size()) return std::nullopt;
  std::vector<size_t> positions(b.size(), a.size());
  std::vector<bool> taken(a.size());
  for (const bool by_name : {true, false}) {
    for (size_t i = 0; i < b.size(); ++i) {
      for (size_t j = 0; j < a.size() && positions[i] == a.size(); ++j) {
        if (!taken[j] && (!by_name || a[j].name == b[i].name)) taken[positions[i] = j] = true;
      }
    }
  }
  return positions;
}

std::optional<Tensor> rearranged(const Tensor& tensor, std::span<const int64_t> wanted) {
  const Ints shape = to_ints(tensor.shape());
  if (fits(shape, wanted)) return tensor;
  if (squeezed(shape) == squeezed(wanted)) {
    Tensor result({tensor.dtype(), Shape(wanted)});
    std::copy_n(tensor.storage(), tensor.type().bytes(), result.data<std::byte>());
    return result;
  }
  if (shape.size() < 3) return std::nullopt;
  for (const size_t middle : {size_t{2}, shape.size() - 1}) {
    if (fits(rotated(shape, middle), wanted)) return rotated(tensor, middle);
  }
  return std::nullopt;
}

Agreement check_outputs(const Outputs& a, const Outputs& b, double tolerance) {
  const auto positions = counterparts(a.infos, b.infos);
  if (!positions) return different_counts(a.infos.size(), b.infos.size());
  Judge judge(tolerance);
  for (size_t i = 0; i < b.infos.size(); ++i) {
    const size_t j = (*positions)[i];
    const std::optional<Tensor> expected = rearranged(a.tensors[j], b.infos[i].shape);
    if (!expected) return {Status::kDisagree, {}, different_shapes(a.infos[j], b.infos[i])};
    judge.show(a.infos[j], expected->floats(), b.tensors[i].floats());
  }
  return judge.verdict("they");
}

Agreement check_samples(const PlanProfile& a, const PlanProfile& b, double tolerance) {
  const auto unchecked = [](std::string why) {
    return Agreement{Status::kUnchecked, {}, std::move(why)};
  };
  if (a.input_checksum != b.input_checksum) {
    return unchecked("the profiles were taken on different inputs");
  }
  const std::vector<TensorInfo>&in_a = a.plan.outputs, &in_b = b.plan.outputs;
  const auto positions = counterparts(in_a, in_b);
  if (!positions) return different_counts(in_a.size(), in_b.size());
  if (a.output_samples.size() != in_a.size() || b.output_samples.size() != in_b.size()) {
    return unchecked("a profile holds no samples of them");
  }
  Judge judge(tolerance);
  for (size_t i = 0; i < in_b.size(); ++i) {
    const size_t j = (*positions)[i];
    const Ints shape_a = squeezed(in_a[j].shape), shape_b = squeezed(in_b[i].shape);
    if (!std::ranges::is_permutation(shape_a, shape_b)) {
      return {Status::kDisagree, {}, different_shapes(in_a[j], in_b[i])};
    }
    if (shape_a != shape_b || a.output_samples[j].size() != b.output_samples[i].size()) {
      return unchecked(different_shapes(in_a[j], in_b[i]) + ", so their samples do not line up");
    }
    judge.show(in_a[j], a.output_samples[j], b.output_samples[i]);
  }
  return judge.verdict("their samples");
}

}  // namespace edgewise
