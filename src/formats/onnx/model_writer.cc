#include <protozero/pbf_writer.hpp>

#include "formats/onnx/model.h"

namespace edgewise::onnx {
namespace {

// Field numbers are those of onnx.proto.
using Writer = protozero::pbf_writer;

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

void write_node(Writer message, const Node& node) {
  for (const std::string& input : node.inputs) message.add_string(1, input);
  for (const std::string& output : node.outputs) message.add_string(2, output);
  message.add_string(3, node.name);
  message.add_string(4, node.op);
  for (const auto& [name, value] : node.attributes.entries()) {
    write_attribute({message, 5}, name, value);
  }
  constexpr int kTensor = 4;
  for (const auto& [name, tensor] : node.tensor_attributes) {
    Writer attribute(message, 5);
    attribute.add_string(1, name);
    attribute.add_enum(20, kTensor);
    write_tensor({attribute, 5}, "", tensor, static_cast<int64_t>(tensor.dtype()));
  }
}

void write_declaration(Writer message, const Declaration& declaration) {
  message.add_string(1, declaration.name);
  Writer type(message, 2);
  Writer tensor(type, 1);
  tensor.add_int64(1, declaration.element_type);
  // protozero drops a nested message that is empty, but a scalar needs its empty shape.
  std::string dimensions;
  Writer shape(dimensions);
  for (const int64_t size : *declaration.shape) Writer(shape, 1).add_int64(1, size);
  tensor.add_message(2, dimensions);
}

void write_graph(Writer message, const Model& model) {
  for (const Node& node : model.nodes) write_node({message, 1}, node);
  message.add_string(2, "main");
  for (const auto& [name, tensor] : model.initializers) {
    const auto packed = model.packed.find(name);
    write_tensor({message, 5}, name, tensor,
                 packed != model.packed.end() ? packed->second : static_cast<int>(tensor.dtype()));
  }
  for (const Declaration& input : model.inputs) write_declaration({message, 11}, input);
  for (const Declaration& output : model.outputs) write_declaration({message, 12}, output);
}

}  // namespace

std::string write_model(const Model& model) {
  constexpr int64_t kStructure = 1 << 24;  // Ample for everything but weights.
  int64_t weights = 0;
  for (const auto& entry : model.initializers) weights += entry.second.type().bytes();
  require<UnsupportedError>(
      weights <= INT32_MAX - kStructure,
      "the weights pass the 2 GB that an ONNX file can hold; write an .ewm file instead");

  std::string file;
  file.reserve(weights + kStructure);
  Writer message(file);
  // The oldest IR version that knows the opset.
  message.add_int64(1, model.opset >= 21 ? 10 : model.opset >= 19 ? 9 : 8);
  message.add_string(2, "edgewise");
  write_graph({message, 7}, model);
  Writer(message, 8).add_int64(2, model.opset);
  return file;
}

}  // namespace edgewise::onnx
