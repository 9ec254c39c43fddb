// Whether two models compute the same.
#include <cmath>

#include "base/attributes.h"
#include "formats/data/tensor_data.h"
#include "report/comparison.h"
#include "report/counterparts.h"
#include "report/plan_text.h"

namespace edgewise {
namespace {

using Status = Agreement::Status;

Ints squeezed(std::span<const int64_t> shape) {
  Ints sizes(shape.begin(), shape.end());
  std::erase(sizes, 1);
  return sizes;
}

TensorInfo info_of(const TensorView& view) {
  return {std::string(view.name), view.dtype, {view.shape.begin(), view.shape.end()}};
}

/// The same elements under the shape `wanted`, if match_inputs() allows that.
std::optional<Tensor> rearranged(const TensorView& view, std::span<const int64_t> wanted) {
  const auto fits = [&](const Shape& shape) {
    return std::ranges::equal(
        shape, wanted, [](int64_t size, int64_t want) { return want == kDynamic || size == want; });
  };
  Tensor tensor = borrow_tensor(view);
  const Shape& shape = tensor.shape();
  if (fits(shape)) return tensor;
  if (squeezed(Dims(shape)) == squeezed(wanted)) return tensor.view(Shape(wanted), tensor.layout());
  if (shape.size() < 3) return std::nullopt;
  const Dims channels_last = channels_last_order(shape.size());
  for (const Dims& order : {channels_last, inverse_permutation(channels_last)}) {
    const Shape moved = permuted(shape, order);
    if (fits(moved)) return tensor.view(moved, Layout::transpose(shape, order)).dense();
  }
  return std::nullopt;
}

/// Only a tensor of floats changes, and only to another type of those.
Tensor as_float_type(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype || !is_float(tensor.dtype()) || !is_float(dtype)) return tensor;
  Tensor converted({dtype, tensor.shape()});
  const TensorRef to = converted.ref();
  for (int64_t i = 0; const double value : tensor.floats()) to.set(i++, value);
  return converted;
}

/// Takes one more output into account. `agreement` keeps the worst error and the first fault.
void judge(Agreement& agreement, const TensorInfo& output, std::span<const double> a,
           std::span<const double> b, double tolerance) {
  const auto refuse = [&](const std::string& fault) {
    if (std::exchange(agreement.status, Status::kDisagree) == Status::kDisagree) return;
    agreement.detail = fmt::format("'{}' {}", output.name, fault);
  };
  double largest = 0, difference = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      largest = std::max({largest, std::abs(a[i]), std::abs(b[i])});
      difference = std::max(difference, std::abs(a[i] - b[i]));
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      return refuse(fmt::format("has {} in A where B has {}", a[i], b[i]));
    }
  }
  const double error = difference == 0 ? 0 : difference / largest;
  agreement.error = std::max(*agreement.error, error);
  const double allowed = is_float(output.dtype) ? tolerance : 0;
  if (error <= allowed) return;
  refuse(
      fmt::format("differs by {:.2g} of its largest value, where {:g} is allowed", error, allowed));
}

Agreement concluded(const Agreement& agreement, std::string_view basis) {
  if (agreement.status == Status::kDisagree) return agreement;
  return {Status::kAgree, agreement.error,
          fmt::format("{} differ by at most {:.2g} of the largest value", basis, *agreement.error)};
}

Agreement different_counts(size_t a, size_t b) {
  return {Status::kDisagree, {}, fmt::format("A has {} of them and B has {}", a, b)};
}

std::string different_shapes(const TensorInfo& a, const TensorInfo& b) {
  return fmt::format("A gives {} and B gives {}", to_text(a), to_text(b));
}

}  // namespace

std::optional<std::vector<MatchedTensor>> match_inputs(std::span<const TensorView> inputs,
                                                       std::span<const TensorInfo> wanted,
                                                       bool converts_floats) {
  if (inputs.size() != wanted.size()) return std::nullopt;
  const std::vector<size_t> positions = counterparts(inputs, wanted);
  std::vector<MatchedTensor> matched;
  for (size_t i = 0; i < wanted.size(); ++i) {
    std::optional<Tensor> tensor = rearranged(inputs[positions[i]], wanted[i].shape);
    if (tensor && converts_floats) tensor = as_float_type(*tensor, wanted[i].dtype);
    if (!tensor || tensor->dtype() != wanted[i].dtype) return std::nullopt;
    matched.push_back({{wanted[i].name, wanted[i].dtype, to_ints(tensor->shape())},
                       {tensor->storage(), tensor->storage() + tensor->type().bytes()}});
  }
  return matched;
}

Agreement check_outputs(std::span<const TensorView> a, std::span<const TensorView> b,
                        double tolerance) {
  if (a.size() != b.size()) return different_counts(a.size(), b.size());
  const std::vector<size_t> positions = counterparts(a, b);
  Agreement agreement{.error = 0.0};
  for (size_t i = 0; i < b.size(); ++i) {
    const TensorView& in_a = a[positions[i]];
    const std::optional<Tensor> expected = rearranged(in_a, b[i].shape);
    if (!expected) return {Status::kDisagree, {}, different_shapes(info_of(in_a), info_of(b[i]))};
    judge(agreement, info_of(in_a), expected->floats(), borrow_tensor(b[i]).floats(), tolerance);
  }
  return concluded(agreement, "they");
}

Agreement check_samples(const PlanProfile& a, const PlanProfile& b, double tolerance) {
  if (a.input_checksum != b.input_checksum) {
    return {.detail = "the profiles were taken on different inputs"};
  }
  const std::vector<TensorInfo>&in_a = a.plan.outputs, &in_b = b.plan.outputs;
  if (in_a.size() != in_b.size()) return different_counts(in_a.size(), in_b.size());
  if (a.output_samples.size() != in_a.size() || b.output_samples.size() != in_b.size()) {
    return {.detail = "a profile holds no samples of them"};
  }
  const std::vector<size_t> positions = counterparts(in_a, in_b);
  Agreement agreement{.error = 0.0};
  for (size_t i = 0; i < in_b.size(); ++i) {
    const size_t j = positions[i];
    const Ints shape_a = squeezed(in_a[j].shape), shape_b = squeezed(in_b[i].shape);
    if (!std::ranges::is_permutation(shape_a, shape_b)) {
      return {Status::kDisagree, {}, different_shapes(in_a[j], in_b[i])};
    }
    if (shape_a != shape_b || a.output_samples[j].size() != b.output_samples[i].size()) {
      return {.detail = different_shapes(in_a[j], in_b[i]) + ", so their samples do not line up"};
    }
    judge(agreement, in_a[j], a.output_samples[j], b.output_samples[i], tolerance);
  }
  return concluded(agreement, "their samples");
}

}  // namespace edgewise
