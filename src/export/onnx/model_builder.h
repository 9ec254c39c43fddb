#pragma once

#include <set>

#include "base/moves.h"
#include "formats/onnx/model.h"

namespace edgewise::onnx {

/// The name of a tensor in the model that is being built. Empty for an input that is left out.
using Name = std::string;

/// Appends nodes to an ONNX model, and keeps all names distinct.
class ModelBuilder {
 public:
  /// Everything is spelled so that it means the same in each later opset.
  static constexpr int64_t kOldestOpset = 18;

  ModelBuilder(std::vector<Declaration> inputs, std::vector<Declaration> outputs);

  void need_opset(int64_t opset) { model_.opset = std::max(model_.opset, opset); }
  /// What new nodes and constants are named after.
  void set_stem(std::string stem) { stem_ = std::move(stem); }

  /// Adds a node with one output, named as in "stem/Relu".
  Name add(std::string_view op, std::vector<Name> inputs, Attributes attributes = {});
  /// The same, for the node that bears the stem itself as its name.
  Name add_main(std::string_view op, std::vector<Name> inputs, Attributes attributes = {});

  /// `packed` is a 4-bit element type to store it as, or 0.
  Name constant(const Tensor& tensor, std::string_view role, int64_t packed = 0);
  Name scalar(DType dtype, double value, std::string_view role);
  Name list(std::span<const int64_t> values, std::string_view role);

  /// `results` holds the tensor for each output.
  Model finish(std::span<const Name> results) &&;

 private:
  std::string unique(const std::string& wanted);
  Name add_named(const std::string& name, std::string_view op, std::vector<Name> inputs,
                 Attributes attributes);

  Model model_;
  std::string stem_;
  std::set<std::string> taken_;
};

/// `from` is the shape of `x`.
Name add_move(ModelBuilder& m, const Name& x, const Shape& from, const Move& move);
/// Any view of a tensor that has one axis.
Name add_gather(ModelBuilder& m, const Name& flat, const Layout& view, const Shape& to);

}  // namespace edgewise::onnx
