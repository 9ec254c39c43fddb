// The functions of an ONNX model: what a call gives to their nodes, and a model without them.
#pragma once

#include <set>

#include "formats/onnx/model.h"

namespace edgewise::onnx {

/// `call` with the attributes that it leaves to its function's defaults.
Node with_defaults(Node call, const Model& function);
/// `node` with the attributes that it takes from the call of its function.
Node with_references(Node node, const Node& call);

/// `wanted`, or that with a number, whichever is not yet `taken`. It then is.
std::string take_name(const std::string& wanted, std::set<std::string>& taken);

/// The same model with its functions written out, with only the nodes and initializers that the
/// outputs need, and with each node after its inputs. No two nodes and no two tensors have the same
/// name, even in different branches. The tensors of the main graph keep their names.
Model flatten(const Model& model);

}  // namespace edgewise::onnx
