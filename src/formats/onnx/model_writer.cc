#include "formats/onnx/model_writer.h"

#include <protozero/pbf_writer.hpp>

#include "formats/onnx/wire.h"

namespace edgewise::onnx {
namespace {

// Field numbers are those of onnx.proto.
using Writer = protozero::pbf_writer;

/// What a Model does not keep of the file that it was read from.
struct Original {
  explicit Original(Message file) {
    const auto port = [&](Message each) {
      std::string name;
      Message type, tensor_type, shape;
      read_message(each, field(1, name), field(2, type));
      read_message(type, field(1, tensor_type));
      read_message(tensor_type, field(2, shape));
      std::vector<std::string>& names = dimension_names[name] = {};
      const auto dimension = [&](Message one) {
        read_message(one, field(2, names.emplace_back()));
      };
      read_message(shape, field(1, dimension));
    };
    const auto graph = [&](Message each) { read_message(each, field(11, port), field(12, port)); };
    read_message(file, field(1, ir_version), field(7, graph), field(14, metadata));
  }

  int64_t ir_version = 0;
  /// By input or output.
  std::map<std::string, std::vector<std::string>> dimension_names;
  std::vector<Message> metadata;
};

std::string pack_nibbles(const Tensor& dense) {
  std::string pairs(ceil_div(dense.count(), 2), '\0');
  const uint8_t* values = dense.data<uint8_t>();
  for (int64_t i = 0, n = dense.count(); i < n; ++i) {
    pairs[i / 2] = static_cast<char>(pairs[i / 2] | (values[i] & 15) << (i % 2 * 4));
  }
  return pairs;
}

void write_tensor(Writer message, const std::string& name, const Tensor& tensor, int64_t type) {
  for (const int64_t size : tensor.shape()) message.add_int64(1, size);
  message.add_int64(2, type);
  message.add_string(8, name);
  if (tensor.count() == 0) return;
  const Tensor dense = tensor.dense();
  if (is_4_bit(type)) return message.add_bytes(9, pack_nibbles(dense));
  message.add_bytes(9, dense.data<char>(), dense.type().bytes());
}

int64_t stored_type(const decltype(Model::packed)& packed, const std::string& name,
                    const Tensor& tensor) {
  return packed.contains(name) ? packed.at(name) : static_cast<int64_t>(tensor.dtype());
}

void write_attribute(Writer message, const std::string& name, const Attributes::Value& value) {
  enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7 };
  message.add_string(1, name);
  if (const auto* real = std::get_if<double>(&value)) {
    message.add_float(2, static_cast<float>(*real));
    message.add_enum(20, kFloat);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    message.add_int64(3, *integer);
    message.add_enum(20, kInt);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    message.add_string(4, *text);
    message.add_enum(20, kString);
  } else if (const auto* floats = std::get_if<Floats>(&value)) {
    for (const double item : *floats) message.add_float(7, static_cast<float>(item));
    message.add_enum(20, kFloats);
  } else {
    for (const int64_t item : std::get<Ints>(value)) message.add_int64(8, item);
    message.add_enum(20, kInts);
  }
}

void write_graph(Writer message, const Model& model, const Original& original);

void write_node(Writer message, const Node& node, const Original& original) {
  for (const std::string& input : node.inputs) message.add_string(1, input);
  for (const std::string& output : node.outputs) message.add_string(2, output);
  message.add_string(3, node.name);
  message.add_string(4, node.op);
  for (const auto& [name, value] : node.attributes.entries()) {
    write_attribute({message, 5}, name, value);
  }
  enum Type : uint8_t { kTensor = 4, kGraph = 5, kStrings = 8 };
  const auto add = [&](const std::string& name, Type type, const auto& write_value) {
    Writer attribute(message, 5);
    attribute.add_string(1, name);
    attribute.add_enum(20, type);
    write_value(attribute);
  };
  for (const auto& [name, value] : node.tensor_attributes) {
    const int64_t type = stored_type(node.packed, name, value);
    add(name, kTensor, [&, &x = value](Writer& to) { write_tensor({to, 5}, "", x, type); });
  }
  for (const auto& [name, body] : node.graphs) {
    add(name, kGraph, [&, &x = body](Writer& to) { write_graph({to, 6}, *x, original); });
  }
  for (const auto& [name, list] : node.text_lists) {
    add(name, kStrings, [&texts = list](Writer& to) {
      for (const std::string& text : texts) to.add_string(9, text);
    });
  }
  if (!node.domain.empty()) message.add_string(7, node.domain);
}

void write_declaration(Writer message, const Declaration& declaration, const Original& original) {
  message.add_string(1, declaration.name);
  if (declaration.element_type == 0) return;
  Writer type(message, 2);
  Writer tensor(type, 1);
  tensor.add_int64(1, declaration.element_type);
  if (!declaration.shape) return;
  const auto names = original.dimension_names.find(declaration.name);
  // protozero drops a nested message that is empty, but a scalar needs its empty shape, and an open
  // size its empty dimension.
  std::string dimensions;
  Writer shape(dimensions);
  for (size_t axis = 0; axis < declaration.shape->size(); ++axis) {
    std::string dimension;
    if (const int64_t size = (*declaration.shape)[axis]; size != kDynamic) {
      Writer(dimension).add_int64(1, size);
    } else if (names != original.dimension_names.end() && !names->second.at(axis).empty()) {
      Writer(dimension).add_string(2, names->second[axis]);
    }
    shape.add_message(1, dimension);
  }
  tensor.add_message(2, dimensions);
}

void write_graph(Writer message, const Model& model, const Original& original) {
  for (const Node& node : model.nodes) write_node({message, 1}, node, original);
  message.add_string(2, "main");
  for (const auto& [name, tensor] : model.initializers) {
    write_tensor({message, 5}, name, tensor, stored_type(model.packed, name, tensor));
  }
  const auto declare = [&](uint32_t number, const std::vector<Declaration>& ports) {
    for (const Declaration& port : ports) write_declaration({message, number}, port, original);
  };
  declare(11, model.inputs);
  // Before version 4, each initializer had to be an input too, and was a constant all the same.
  if (original.ir_version >= 4) declare(11, model.optional_inputs);
  declare(12, model.outputs);
}

}  // namespace

std::string write_model(const Model& model) { return write_edited_model(model, ""); }

std::string write_edited_model(const Model& model, Message original_file) {
  constexpr int64_t kStructure = 1 << 24;  // Ample for everything but weights.
  int64_t weights = 0;
  for (const auto& entry : model.initializers) weights += entry.second.type().bytes();
  require<UnsupportedError>(
      weights <= INT32_MAX - kStructure,
      "the weights pass the 2 GB that an ONNX file can hold; write an .ewm file instead");

  std::string file;
  file.reserve(weights + kStructure);
  Writer message(file);
  const Original original(original_file);
  // The oldest IR version that knows the opset and the element types.
  const int64_t needed = model.opset >= 21 || !model.packed.empty() ? 10
                         : model.opset >= 19                        ? 9
                                                                    : 8;
  message.add_int64(1, std::max(needed, original.ir_version));
  message.add_string(2, "edgewise");
  write_graph({message, 7}, model, original);
  Writer(message, 8).add_int64(2, model.opset);
  for (const auto& [domain, version] : model.other_opsets) {
    Writer opset(message, 8);
    opset.add_string(1, domain);
    opset.add_int64(2, version);
  }
  for (const Message entry : original.metadata) message.add_message(14, entry.data(), entry.size());
  return file;
}

}  // namespace edgewise::onnx
