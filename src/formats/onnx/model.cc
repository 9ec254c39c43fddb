#include "formats/onnx/model.h"

#include "formats/onnx/tensor_reader.h"

namespace edgewise::onnx {
namespace {

/// Widening would hide the type that QuantizeLinear saturates to, and that the table of a
/// GatherBlockQuantized is no longer packed.
void state_4_bit_results(Model& model) {
  for (const Node& node : model.nodes) {
    if (node.op != "Constant" || node.outputs.empty() || !node.packed.contains("value")) continue;
    model.packed.emplace(node.outputs[0], node.packed.at("value"));
  }
  for (Node& node : model.nodes) {
    if (node.op == "GatherBlockQuantized" && !node.inputs.empty() &&
        model.packed.contains(node.inputs[0])) {
      node.attributes.set("is_widened", int64_t{1});
    }
    if (node.op != "QuantizeLinear" || node.inputs.size() < 3) continue;
    const auto packed = model.packed.find(node.inputs[2]);
    if (packed != model.packed.end()) node.attributes.set("output_dtype", packed->second);
  }
}

/// What the graphs of one file share while they are read.
struct Reading {
  DataSources sources;
  int64_t nodes = 0;
  size_t depth = 0;
};

void read_graph(Message message, Reading& reading, Model& model);

std::shared_ptr<const Model> read_subgraph(Message message, Reading& reading) {
  require<UnsupportedError>(++reading.depth <= kMaxNesting,
                            "its graphs are nested more than {} deep", kMaxNesting);
  auto graph = std::make_shared<Model>();
  read_graph(message, reading, *graph);
  --reading.depth;
  return graph;
}

// Field numbers are those of onnx.proto.

std::string own_domain_as_empty(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

void read_attribute(Message message, Reading& reading, Node& node) {
  enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  std::string name, reference;
  int64_t type = 0;
  std::optional<float> real;
  std::optional<int64_t> integer;
  std::optional<std::string> text;
  std::optional<Message> tensor, graph, sparse;
  std::vector<float> floats;
  Ints ints;
  std::vector<std::string> texts;
  read_message(message, field(1, name), field(2, real), field(3, integer), field(4, text),
               field(5, tensor), field(6, graph), field(7, floats), field(8, ints), field(9, texts),
               field(20, type), field(21, reference), field(22, sparse));
  // Some writers leave out the type, and others leave out a value of zero.
  if (!reference.empty()) {
    node.references[name] = reference;
  } else if (graph) {
    node.graphs[name] = read_subgraph(*graph, reading);
  } else if (tensor || sparse) {
    const NamedTensor value = tensor ? read_tensor(*tensor, reading.sources)
                                     : read_sparse_tensor(*sparse, reading.sources);
    if (name == "sparse_value") name = "value";
    node.tensor_attributes[name] = value.tensor;
    if (is_4_bit(value.element_type)) node.packed[name] = value.element_type;
  } else if (!texts.empty()) {
    node.text_lists[name] = std::move(texts);
  } else if (type == kFloats || !floats.empty()) {
    node.attributes.set(name, Floats(floats.begin(), floats.end()));
  } else if (type == kInts || !ints.empty()) {
    node.attributes.set(name, std::move(ints));
  } else if (text || (type == kString && !integer && !real)) {
    node.attributes.set(name, text.value_or(""));
  } else if (integer || (type == kInt && !real)) {
    node.attributes.set(name, integer.value_or(0));
  } else if (real || type == kFloat) {
    node.attributes.set(name, double{real.value_or(0)});
  } else if (type != kStrings) {
    node.unreadable.push_back(name);
  }
}

void read_node(Message message, Reading& reading, Model& model) {
  require<UnsupportedError>(++reading.nodes <= kMaxNodes, "it is over the limit of {} nodes",
                            kMaxNodes);
  Node node;
  std::string overload;
  const auto attribute = [&](Message each) { read_attribute(each, reading, node); };
  read_message(message, field(1, node.inputs), field(2, node.outputs), field(3, node.name),
               field(4, node.op), field(5, attribute), field(7, node.domain), field(8, overload));
  node.domain = own_domain_as_empty(node.domain);
  if (!overload.empty()) node.op += ':' + overload;
  if (node.name.empty()) node.name = fmt::format("{}_{}", node.op, model.nodes.size());
  model.nodes.push_back(std::move(node));
}

Declaration read_declaration(Message message) {
  Declaration declaration;
  Message type, tensor_type;
  std::optional<Message> shape;
  read_message(message, field(1, declaration.name), field(2, type));
  read_message(type, field(1, tensor_type));
  read_message(tensor_type, field(1, declaration.element_type), field(2, shape));
  const auto dimension = [&](Message each) {
    // Two open sizes are never assumed equal, whatever their names.
    int64_t size = kDynamic;
    read_message(each, field(1, size));
    declaration.shape->push_back(std::max(size, kDynamic));
  };
  if (shape) declaration.shape.emplace();
  read_message(shape.value_or(""), field(1, dimension));
  return declaration;
}

void read_graph(Message message, Reading& reading, Model& model) {
  const auto add = [&](const NamedTensor& each) {
    model.initializers.emplace(each.name, each.tensor);
    if (is_4_bit(each.element_type)) model.packed.emplace(each.name, each.element_type);
  };
  const auto initializer = [&](Message each) { add(read_tensor(each, reading.sources)); };
  const auto sparse = [&](Message each) { add(read_sparse_tensor(each, reading.sources)); };
  read_message(message, field(1, [&](Message each) { read_node(each, reading, model); }),
               field(5, initializer),
               field(11, [&](Message each) { model.inputs.push_back(read_declaration(each)); }),
               field(12, [&](Message each) { model.outputs.push_back(read_declaration(each)); }),
               field(15, sparse));
  const auto has_default = [&](const Declaration& input) {
    return model.initializers.contains(input.name);
  };
  std::ranges::copy_if(model.inputs, std::back_inserter(model.optional_inputs), has_default);
  std::erase_if(model.inputs, has_default);
  state_4_bit_results(model);
}

void read_opset(Message message, Model& model) {
  std::string domain;
  int64_t version = 0;
  read_message(message, field(1, domain), field(2, version));
  (own_domain_as_empty(domain).empty() ? model.opset : model.other_opsets[domain]) = version;
}

void read_function(Message message, Reading& reading, Model& model) {
  const auto function = std::make_shared<Model>();
  Node& head = function->defaults;
  std::string overload;
  read_message(message, field(1, head.op),
               field(4, [&](Message name) { function->inputs.push_back({std::string(name)}); }),
               field(5, [&](Message name) { function->outputs.push_back({std::string(name)}); }),
               field(6, function->parameters),
               field(7, [&](Message each) { read_node(each, reading, *function); }),
               field(9, [&](Message each) { read_opset(each, *function); }), field(10, head.domain),
               field(11, [&](Message each) { read_attribute(each, reading, head); }),
               field(13, overload));
  head.domain = own_domain_as_empty(head.domain);
  if (!overload.empty()) head.op += ':' + overload;
  model.functions[full_op(head)] = function;
}

}  // namespace

AttributeTypes attribute_types(const Node& node) {
  AttributeTypes types;
  const auto add = [&](const auto& attributes, std::string_view type) {
    for (const auto& entry : attributes) types[entry.first] = type;
  };
  add(node.references, "reference"), add(node.attributes.entries(), "");
  add(node.tensor_attributes, "tensor"), add(node.text_lists, "texts"), add(node.graphs, "graph");
  return types;
}

Model read_model(const Bytes& file, const std::filesystem::path& folder, const FileLoader& load) {
  constexpr std::string_view kNotOnnx = "it is not an ONNX model or an Edgewise container";
  constexpr std::string_view kTruncated = "the ONNX model is truncated; copy or export it again";
  require<InvalidModelError>(file.size > 0, "the file is empty, so {}", kNotOnnx);
  // Writers put ir_version first, which tells a damaged model from some other file.
  const bool starts_like_onnx = file.text()[0] == '\x08';

  Model model;
  Reading reading{{file, folder, load}};
  try {
    read_message(file.text(), field(7, [&](Message each) { read_graph(each, reading, model); }),
                 field(8, [&](Message each) { read_opset(each, model); }),
                 field(25, [&](Message each) { read_function(each, reading, model); }));
  } catch (const Error&) {
    rethrow_in<InvalidModelError>("");
  } catch (const protozero::end_of_buffer_exception&) {
    fail<InvalidModelError>("{}", starts_like_onnx ? kTruncated : kNotOnnx);
  } catch (const protozero::exception&) {
    fail<InvalidModelError>("{}{}", kNotOnnx, starts_like_onnx ? ", or it is damaged" : "");
  }
  require<InvalidModelError>(starts_like_onnx || !model.outputs.empty(), "{}", kNotOnnx);
  require<InvalidModelError>(!model.outputs.empty(),
                             "the ONNX model has no graph outputs; it may be truncated");
  for (const auto& entry : reading.sources.external_files) {
    model.external_files.push_back(folder / entry.first);
  }
  return model;
}

}  // namespace edgewise::onnx
