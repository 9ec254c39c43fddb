#include "graph/fold.h"

#include <atomic>

namespace edgewise {
namespace {

std::atomic<ConstantFolder> large_folder = evaluate;

/// Below this, the reference is done in about the time that planning takes.
constexpr int64_t kLeastOperations = 1 << 20;

}  // namespace

void fold_large_constants_with(ConstantFolder folder) { large_folder = folder; }

std::vector<Tensor> fold(const Op& op, const Attributes& attributes, std::span<const Tensor> inputs,
                         Types types) {
  std::vector<TensorType> input_types;
  input_types.reserve(inputs.size());
  for (const Tensor& input : inputs) input_types.push_back(input.type());
  const auto is_large = [&] {
    return std::max(inputs[0].count(), types[0].count()) >= kLeastOperations ||
           (op.macs && op.macs({attributes, input_types}) >= kLeastOperations);
  };
  const bool has_kernels = !inputs.empty() && is_float(types[0].dtype) &&
                           types[0].dtype != DType::kFloat64 && op.name != "Concat";
  return (has_kernels && is_large() ? large_folder.load() : evaluate)(op, attributes, inputs);
}

}  // namespace edgewise
