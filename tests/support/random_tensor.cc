#include <cmath>

#include "support/dice.h"
#include "support/random_graph.h"

namespace edgewise::testing {

Tensor random_tensor(const TensorType& type, uint64_t seed) {
  Dice dice(seed);
  Tensor tensor(type);
  const TensorRef elements = tensor.ref();
  const bool is_signed = name_of(type.dtype).starts_with("int");
  for (int64_t i = 0, count = type.count(); i < count; ++i) {
    if (is_float(type.dtype)) {
      elements.set(i, dice.real(-1, 1));
    } else {
      elements.set_int(i, dice.between(is_signed ? -9 : 0, type.dtype == DType::kBool ? 1 : 9));
    }
  }
  return tensor;
}

std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed) {
  Dice dice(seed);
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& input : graph.inputs) {
    inputs.push_back(random_tensor(graph.type(input.value), dice.seed()));
  }
  return inputs;
}

::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type()) {
    return ::testing::AssertionFailure()
           << "got " << to_string(actual.type()) << ", expected " << to_string(expected.type());
  }
  const std::vector<double> got = actual.floats(), wanted = expected.floats();
  double largest = 0;
  for (const double value : wanted) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool matches = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
                         std::abs(got[i] - wanted[i]) <= tolerance * largest;
    if (matches) continue;
    return ::testing::AssertionFailure()
           << fmt::format("element {} of {} is {}, expected {} within {}", i,
                          to_string(expected.type()), got[i], wanted[i], tolerance * largest);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace edgewise::testing
