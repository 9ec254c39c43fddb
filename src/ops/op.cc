#include "ops/op.h"

#include <unordered_map>

namespace edgewise {

void Signature::expect_inputs(size_t least, size_t most) const {
  require(inputs.size() >= least && inputs.size() <= most, "it cannot take {} inputs",
          inputs.size());
}

void Signature::expect_rank(size_t input, size_t rank) const {
  if (inputs[input].rank() == rank) return;
  fail("input {} is {}, but must have {} dimensions", input, to_string(inputs[input]), rank);
}

void Signature::expect_type(size_t input, const TensorType& type) const {
  if (inputs[input] == type) return;
  fail("input {} is {}, but must be {}", input, to_string(inputs[input]), to_string(type));
}

const Op& find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Op*> table;
    for (const auto family :
         {chain_ops(), custom_ops(), elementwise_ops(), index_ops(), movement_ops(), product_ops(),
          quantized_ops(), recurrent_ops(), resize_ops(), row_ops(), pool_ops(), sampling_ops(),
          selection_ops()}) {
      for (const Op& op : family) table.emplace(op.name, &op);
    }
    return table;
  }();
  const auto found = by_name.find(name);
  require(found != by_name.end(), "unknown primitive '{}'", name);
  return *found->second;
}

}  // namespace edgewise
