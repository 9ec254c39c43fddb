#include "formats/onnx/model.h"

#include "formats/onnx/tensor_reader.h"

namespace edgewise::onnx {
namespace {

/// QuantizeLinear saturates to the type of its zero point, which widening would hide.
void state_4_bit_results(Model& model) {
  for (const Node& node : model.nodes) {
    if (node.op != "Constant" || node.outputs.empty() || !node.packed.contains("value")) continue;
    model.packed.emplace(node.outputs[0], node.packed.at("value"));
  }
  for (Node& node : model.nodes) {
    if (node.op != "QuantizeLinear" || node.inputs.size() < 3) continue;
    const auto packed = model.packed.find(node.inputs[2]);
    if (packed != model.packed.end()) node.attributes.set("output_dtype", packed->second);
  }
}

/// What the graphs of one file share while they are read.
struct Reading {
  TensorReader tensors;
  int64_t nodes = 0;
  size_t depth = 0;
};

void read_graph(Message message, Reading& reading, Model& model);

std::shared_ptr<const Model> read_subgraph(Message message, Reading& reading) {
  require(++reading.depth <= kMaxNesting, "its graphs are nested more than {} deep", kMaxNesting);
  auto graph = std::make_shared<Model>();
  read_graph(message, reading, *graph);
  --reading.depth;
  return graph;
}

// Field numbers are those of onnx.proto.
// clang-format off

std::string own_domain_as_empty(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

void read_attribute(Message message, Reading& reading, Node& node) {
  enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  std::string name, reference;
  std::shared_ptr<const Model> graph;
  int64_t type = 0;
  std::optional<Attributes::Value> value;
  std::optional<TensorReader::Result> tensor;
  Floats floats;
  Ints ints;
  std::vector<std::string> texts;
  while (message.next()) {
    switch (message.field()) {
      case 1:  name = message.bytes(); break;
      case 2:  value = double{message.real()}; break;
      case 3:  value = message.integer(); break;
      case 4:  value = std::string(message.bytes()); break;
      case 5:  tensor = reading.tensors.read(message.message()); break;
      case 6:  graph = read_subgraph(message.message(), reading); break;
      case 7:  message.append_floats(floats); break;
      case 8:  message.append_integers(ints); break;
      case 9:  texts.emplace_back(message.bytes()); break;
      case 20: type = message.integer(); break;
      case 21: reference = message.bytes(); break;
      default: message.skip();
    }
  }
  if (tensor && is_4_bit(tensor->element_type)) node.packed[name] = tensor->element_type;
  // Some writers leave out the type, and others leave out a value of zero.
  if (!reference.empty())                      node.references[name] = reference;
  else if (graph)                              node.graphs[name] = graph;
  else if (tensor)                             node.tensor_attributes[name] = tensor->tensor;
  else if (!texts.empty())                     node.text_lists[name] = std::move(texts);
  else if (type == kFloats || !floats.empty()) node.attributes.set(name, std::move(floats));
  else if (type == kInts || !ints.empty())     node.attributes.set(name, std::move(ints));
  else if (type == kFloat)                     node.attributes.set(name, value.value_or(0.0));
  else if (type == kInt)                       node.attributes.set(name, value.value_or(int64_t{}));
  else if (value || type == kString)           node.attributes.set(name, value.value_or(""));
  else if (type != kStrings)                   node.unreadable.push_back(name);
}

Node read_node(Message message, Reading& reading, size_t position) {
  require(++reading.nodes <= kMaxNodes, "it is over the limit of {} nodes", kMaxNodes);
  Node node;
  std::string overload;
  while (message.next()) {
    switch (message.field()) {
      case 1:  node.inputs.emplace_back(message.bytes()); break;
      case 2:  node.outputs.emplace_back(message.bytes()); break;
      case 3:  node.name = message.bytes(); break;
      case 4:  node.op = message.bytes(); break;
      case 5:  read_attribute(message.message(), reading, node); break;
      case 7:  node.domain = own_domain_as_empty(message.bytes()); break;
      case 8:  overload = message.bytes(); break;
      default: message.skip();
    }
  }
  if (!overload.empty()) node.op += ':' + overload;
  if (node.name.empty()) node.name = fmt::format("{}_{}", node.op, position);
  return node;
}

/// Calls `read` for each occurrence of one field, and skips the rest.
template <typename Read>
void for_field(Message message, uint32_t field, const Read& read) {
  while (message.next()) message.field() == field ? read(message) : message.skip();
}

Shape read_shape(Message message) {
  Shape shape;
  for_field(message, 1, [&](Message& dimension) {
    // Two open sizes are never assumed equal, whatever their names.
    int64_t size = kDynamic;
    for_field(dimension.message(), 1, [&](Message& value) { size = value.integer(); });
    shape.push_back(std::max(size, kDynamic));
  });
  return shape;
}

void read_tensor_type(Message message, Declaration& declaration) {
  while (message.next()) {
    switch (message.field()) {
      case 1:  declaration.element_type = message.integer(); break;
      case 2:  declaration.shape = read_shape(message.message()); break;
      default: message.skip();
    }
  }
}

Declaration read_declaration(Message message) {
  Declaration declaration;
  const auto read_type = [&](Message& type) { read_tensor_type(type.message(), declaration); };
  while (message.next()) {
    switch (message.field()) {
      case 1:  declaration.name = message.bytes(); break;
      case 2:  for_field(message.message(), 1, read_type); break;
      default: message.skip();
    }
  }
  return declaration;
}

void add_initializer(const TensorReader::Result& read, Model& model) {
  model.initializers.emplace(read.name, read.tensor);
  if (is_4_bit(read.element_type)) model.packed.emplace(read.name, read.element_type);
}

void read_graph(Message message, Reading& reading, Model& model) {
  while (message.next()) {
    switch (message.field()) {
      case 1:  model.nodes.push_back(read_node(message.message(), reading, model.nodes.size()));
               break;
      case 5:  add_initializer(reading.tensors.read(message.message()), model); break;
      case 11: model.inputs.push_back(read_declaration(message.message())); break;
      case 12: model.outputs.push_back(read_declaration(message.message())); break;
      case 15: fail("sparse initializers are not supported; export the model with dense weights");
      default: message.skip();
    }
  }
  std::erase_if(model.inputs,
                [&](const Declaration& input) { return model.initializers.contains(input.name); });
  state_4_bit_results(model);
}

void read_opset(Message message, Model& model) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    switch (message.field()) {
      case 1:  domain = own_domain_as_empty(message.bytes()); break;
      case 2:  version = message.integer(); break;
      default: message.skip();
    }
  }
  (domain.empty() ? model.opset : model.other_opsets[domain]) = version;
}

void read_function(Message message, Reading& reading, Model& model) {
  Model function;
  Node& head = function.defaults;
  std::string overload;
  while (message.next()) {
    switch (message.field()) {
      case 1:  head.op = message.bytes(); break;
      case 4:  function.inputs.push_back({std::string(message.bytes())}); break;
      case 5:  function.outputs.push_back({std::string(message.bytes())}); break;
      case 6:  function.parameters.emplace_back(message.bytes()); break;
      case 7:  function.nodes.push_back(
                   read_node(message.message(), reading, function.nodes.size()));
               break;
      case 9:  read_opset(message.message(), function); break;
      case 10: head.domain = own_domain_as_empty(message.bytes()); break;
      case 11: read_attribute(message.message(), reading, head); break;
      case 13: overload = message.bytes(); break;
      default: message.skip();
    }
  }
  if (!overload.empty()) head.op += ':' + overload;
  const std::string name = full_op(head);
  model.functions[name] = std::make_shared<const Model>(std::move(function));
}

void read_fields(Message message, Reading& reading, Model& model) {
  while (message.next()) {
    switch (message.field()) {
      case 7:  read_graph(message.message(), reading, model); break;
      case 8:  read_opset(message.message(), model); break;
      case 25: read_function(message.message(), reading, model); break;
      default: message.skip();
    }
  }
}

// clang-format on

}  // namespace

Model read_model(const Bytes& file, const std::filesystem::path& folder, const FileLoader& load) {
  constexpr std::string_view kNotOnnx = "it is not an ONNX model or an Edgewise container";
  constexpr std::string_view kTruncated = "the ONNX model is truncated; copy or export it again";
  require(file.size > 0, "the file is empty, so {}", kNotOnnx);
  // Writers put ir_version first, which tells a damaged model from some other file.
  const bool starts_like_onnx = file.text()[0] == '\x08';

  Model model;
  Reading reading{{file, folder, load}};
  try {
    read_fields(Message(file.text()), reading, model);
  } catch (const protozero::end_of_buffer_exception&) {
    fail("{}", starts_like_onnx ? kTruncated : kNotOnnx);
  } catch (const protozero::exception&) {
    fail("{}{}", kNotOnnx, starts_like_onnx ? ", or it is damaged" : "");
  }
  require(starts_like_onnx || !model.outputs.empty(), "{}", kNotOnnx);
  require(!model.outputs.empty(), "the ONNX model has no graph outputs; it may be truncated");
  model.external_files = reading.tensors.external_files();
  return model;
}

}  // namespace edgewise::onnx
