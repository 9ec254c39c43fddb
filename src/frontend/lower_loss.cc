// The classification losses.
#include "frontend/spelling.h"
#include "ops/index.h"

namespace edgewise::onnx {
namespace {

ValueId likelihood_loss(const Site& s, ValueId log_probabilities) {
  Builder& b = s.b;
  require(s.rank(0) >= 2, "the input needs at least 2 dimensions");
  Shape shape = s.shape(0);
  expect_shape(s, 2, {shape[1]});
  shape.erase(1);
  expect_shape(s, 1, shape);

  ValueId counts = b.filled({DType::kBool, shape}, 1);
  if (s.attributes().has("ignore_index")) {
    const auto ignored = static_cast<double>(s.attributes().integer("ignore_index"));
    counts = spell(b, "Not", {b.with_scalar(Op::kEqual, s.input(1), ignored)});
  }
  const ValueId targets = where_else(b, counts, s.input(1), 0);
  const ValueId chosen =
      b.add(ops::GatherElements{1}, {log_probabilities, with_new_axis(b, targets, 1)});
  const ValueId weights =
      s.has(2) ? spell(b, "Gather", {s.input(2), targets}) : b.filled({s.dtype(0), shape}, 1);
  const ValueId losses =
      b.add(Op::kMul, {b.with_scalar(Op::kMul, b.reshape(chosen, shape), -1), weights});

  const std::string_view reduction = s.attributes().text("reduction", "mean");
  if (reduction == "none") return where_else(b, counts, losses, 0);
  const auto total = [&](ValueId x) {
    return b.reshape(reduce(b, Op::kReduceSum, where_else(b, counts, x, 0), all_axes(shape.size())),
                     {});
  };
  if (reduction == "sum") return total(losses);
  require(reduction == "mean", "reduction '{}' is unknown", reduction);
  return b.add(Op::kDiv, {total(losses), total(weights)});
}

Outputs lower_likelihood(const Site& s) { return {likelihood_loss(s, s.input(0))}; }

Outputs lower_cross_entropy(const Site& s) {
  const ValueId log_probabilities = spell(s.b, "LogSoftmax", {s.input(0)}, {{"axis", int64_t{1}}});
  return {likelihood_loss(s, log_probabilities), log_probabilities};
}

}  // namespace

std::span<const Lowering> loss_lowerings() {
  static const Lowering table[] = {
      {"NegativeLogLikelihoodLoss", lower_likelihood},
      {"SoftmaxCrossEntropyLoss", lower_cross_entropy},
  };
  return table;
}

}  // namespace edgewise::onnx
