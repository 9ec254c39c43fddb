#pragma once

#include <set>

#include "formats/onnx/model.h"

namespace edgewise::onnx {

/// The name of a tensor in the model that is being built. Empty for an input that is left out.
using Name = std::string;
using Names = std::vector<Name>;

/// Appends nodes to an ONNX model, and keeps all names distinct.
class ModelBuilder {
 public:
  /// Everything is written so that it means the same in each later opset.
  static constexpr int64_t kOldestOpset = 18;

  ModelBuilder(std::vector<Declaration> inputs, std::vector<Declaration> outputs);

  void need_opset(int64_t opset) { model_.opset = std::max(model_.opset, opset); }
  /// What new nodes and constants are named after.
  void set_stem(std::string stem) { stem_ = std::move(stem); }

  /// Adds a node with one output, named as in "stem/Relu".
  Name add(std::string_view op, const Names& inputs, const Attributes& attributes = {}) {
    return add_named(fmt::format("{}/{}", stem_, op), op, inputs, attributes);
  }
  /// The same, for the node that bears the stem itself as its name.
  Name add_main(std::string_view op, const Names& inputs, const Attributes& attributes = {}) {
    return add_named(stem_, op, inputs, attributes);
  }

  /// With a 4-bit `element_type`, it is stored as that.
  Name constant(const Tensor& tensor, std::string_view role, int64_t element_type = 0);
  Name scalar(DType dtype, double value, std::string_view role) {
    return constant(Tensor::filled({dtype, {}}, value), role);
  }
  Name list(std::span<const int64_t> values, std::string_view role) {
    return constant(Tensor::of_ints({std::ssize(values)}, values), role);
  }

  /// `results` holds the tensor for each output.
  Model finish(std::span<const Name> results) &&;

 private:
  std::string unique(const std::string& wanted);
  Name add_named(const std::string& name, std::string_view op, const Names& inputs,
                 const Attributes& attributes);

  Model model_;
  std::string stem_;
  std::set<std::string> taken_;
};

}  // namespace edgewise::onnx
