#include <cstring>

#include "base/checksum.h"
#include "base/pages.h"
#include "base/strided_copy.h"
#include "formats/container/container.h"
#include "formats/container/sizes.h"
#include "schema_generated.h"

namespace edgewise::container {
namespace {

void expect(bool condition, std::string_view fault) {
  require<InvalidModelError>(condition, "the container is damaged: {}; compile the model again",
                             fault);
}

/// The verifier checks the alignment of a list's length, but not that of wider elements.
template <typename T>
const flatbuffers::Vector<T>* aligned(const flatbuffers::Vector<T>* list) {
  const auto address = reinterpret_cast<uintptr_t>(list->Data());
  expect(list->size() == 0 || address % alignof(std::remove_pointer_t<T>) == 0,
         "a list is misaligned");
  return list;
}

template <typename T>
std::span<const T> span_of(const flatbuffers::Vector<T>* list) {
  if (list == nullptr || list->size() == 0) return {};
  return {aligned(list)->data(), list->size()};
}

template <typename T>
std::vector<T> vector_of(const flatbuffers::Vector<T>* list) {
  const std::span<const T> items = span_of(list);
  return {items.begin(), items.end()};
}

/// Applies `read` to each table of a list.
template <typename List, typename Read>
auto each(const List* list, const Read& read) {
  std::vector<decltype(read(*list->Get(0)))> items;
  if (list == nullptr) return items;
  items.reserve(list->size());
  for (const auto* item : *list) items.push_back(read(*item));
  return items;
}

std::string read_text(const flatbuffers::String& text) { return text.str(); }

DType read_dtype(int64_t code) {
  const std::optional<DType> dtype = dtype_from_code(code);
  expect(dtype.has_value(), "an element type is unknown");
  return *dtype;
}

TensorType read_type(const fb::Value& table, const SizeReader& sizes) {
  TensorType type{read_dtype(table.dtype()), Shape(sizes(span_of(table.shape())))};
  element_count(typical(type.shape));
  return type;
}

/// Of a constant, which may have open sizes only where it is broadcast.
Layout read_layout(const fb::Layout& table, const Shape& shape, int64_t limit,
                   const SizeReader& sizes = {}) {
  const Layout layout =
      checked_open_layout(sizes(span_of(table.modes())), table.offset(), shape, limit);
  for (const Mode& mode : layout.modes()) {
    expect(mode.stride == 0 || are_numbers(mode.extent, mode.stride),
           "a constant has no fixed size");
  }
  return layout;
}

Attributes::Value read_value(const fb::Attribute& attribute, const SizeReader& sizes) {
  Ints ints = vector_of(attribute.ints());
  if (attribute.kind() == fb::AttributeKind::Sizes) return sizes(ints);
  Floats floats = vector_of(attribute.floats());
  if (attribute.kind() == fb::AttributeKind::Ints) return ints;
  if (attribute.kind() == fb::AttributeKind::Floats) return floats;
  if (attribute.kind() == fb::AttributeKind::Integer && ints.size() == 1) return ints[0];
  if (attribute.kind() == fb::AttributeKind::Real && floats.size() == 1) return floats[0];
  expect(attribute.kind() == fb::AttributeKind::Text && attribute.text() != nullptr,
         "an attribute has no value");
  return attribute.text()->str();
}

template <typename Table>
Attributes read_attributes(const Table& table, const SizeReader& sizes = {}) {
  Attributes attributes;
  for (const fb::Attribute* each : *table.attributes()) {
    attributes.set(each->name()->str(), read_value(*each, sizes));
  }
  return attributes;
}

Operand read_operand(const fb::Operand& table, const SizeReader& sizes) {
  Operand operand{.type = {read_dtype(table.dtype()), Shape(sizes(span_of(table.shape())))},
                  .space = static_cast<Space>(table.space()),
                  .location = table.location(),
                  .tile_stride = table.tile_stride()};
  if (table.packed_shape() != nullptr) operand.packed_shape = Shape(span_of(table.packed_shape()));
  element_count(typical(operand.shape()));
  const Sizes numbers = sizes(span_of(table.layout()->modes()));
  const Size offset = sizes(table.layout()->offset());
  const int64_t count = element_count(typical(operand.stored_shape()));
  if (sizes.symbols == nullptr) {
    operand.layout = checked_layout(typical(numbers), offset, count, kMaxElements);
    return operand;
  }
  // It is checked at the sizes of each run. Here it only must not overflow.
  Modes modes;
  double product = 1;
  for (size_t i = 0; i + 1 < numbers.size(); i += 2) {
    const double extent = std::max(std::abs(static_cast<double>(numbers[i].typical())), 1.0);
    const double stride = std::abs(static_cast<double>(numbers[i + 1].typical()));
    product *= extent;
    expect(product < 0x1p48 && extent * stride < 0x1p48, "a layout does not fit its tensor");
    modes.push_back({numbers[i], numbers[i + 1]});
  }
  operand.layout = Layout(modes, offset);
  return operand;
}

Step read_step(const fb::Step& table, const SizeReader& sizes) {
  const Attributes attributes = read_attributes(table, sizes);
  const auto read = [&](const fb::Operand& operand) { return read_operand(operand, sizes); };
  Step step{.runtime = table.runtime()->str(),
            .kernel = table.kernel()->str(),
            .op = Op::read(table.op()->str(), attributes),
            .inputs = each(table.inputs(), read),
            .outputs = each(table.outputs(), read),
            .sources = each(table.sources(), read_text),
            .nanoseconds = table.nanoseconds(),
            .measured = table.measured(),
            .key = table.key(),
            .tiles = table.tiles(),
            .joins_previous = table.joins_previous(),
            .hints = read_fields<StepHints>(attributes)};
  step.runners_up = each(table.runners_up(), [](const fb::RunnerUp& other) {
    return RunnerUp{other.kernel()->str(), other.layout()->str(), other.nanoseconds(),
                    other.conversion_nanoseconds(), other.measured()};
  });
  return step;
}

ArenaBuffer read_buffer(const fb::ArenaBuffer& buffer) {
  return {buffer.offset(), buffer.bytes(), buffer.first_step(), buffer.last_step()};
}

using SectionLoader = std::function<Bytes(uint32_t)>;

Value read_graph_value(const fb::Value& table, const SectionLoader& section,
                       const SizeReader& sizes = {}) {
  Value value{read_type(table, sizes)};
  if (const fb::Quantization* q = table.quantization()) {
    value.quantization = {vector_of(q->scales()), vector_of(q->zero_points()), q->axis()};
  }
  if (const fb::Constant* constant = table.constant()) {
    const Shape& shape = value.type.shape;
    const Shape padded(sizes(span_of(constant->shape())));
    expect(is_open(shape) || is_open(padded)
               ? shape == padded
               : std::ranges::equal(shape, padded, std::less_equal<>()),
           "a constant is cut short");
    const Bytes bytes = section(constant->section());
    const auto limit = static_cast<int64_t>(bytes.size / size_of(value.type.dtype));
    const Tensor stored({value.type.dtype, padded},
                        read_layout(*constant->layout(), padded, limit, sizes), bytes.data);
    value.constant = padded == shape ? stored : stored.view(shape, crop(padded, shape));
  }
  return value;
}

/// Makes the symbols of a plan or a graph, if it has any, and gives what reads its sizes.
SizeReader read_symbols(const fb::Symbols* table, std::shared_ptr<Symbols>& symbols) {
  if (table == nullptr) return {};
  symbols = std::make_shared<Symbols>();
  const SizeReader sizes{symbols.get(), each(table->formulas(), [](const fb::Formula& f) {
                           return span_of(f.terms());
                         })};
  for (const fb::Variable* each : *table->variables()) {
    expect(each->kind() <= static_cast<uint8_t>(Variable::Kind::kMaximum), "a variable is unknown");
    symbols->restore({static_cast<Variable::Kind>(each->kind()),
                      sizes(each->left()),
                      sizes(each->right()),
                      {each->least(), each->most()}},
                     each->typical());
  }
  for (const fb::Guard* each : *table->guards()) {
    symbols->restore(
        {sizes(each->size()), static_cast<Guard::Kind>(each->kind()), each->origin()->str()});
  }
  symbols->seal();
  return sizes;
}

Graph read_graph(const fb::Graph& table, const SectionLoader& section) {
  Graph graph;
  const SizeReader sizes = read_symbols(table.symbols(), graph.symbols);
  for (const fb::Value* value : *table.values()) {
    graph.values.push_back(read_graph_value(*value, section, sizes));
  }
  for (const fb::Node* each_node : *table.nodes()) {
    Node node{Op::read(each_node->op()->str(), read_attributes(*each_node, sizes)),
              vector_of(each_node->inputs()), vector_of(each_node->outputs()),
              each(each_node->sources(), read_text)};
    for (const ValueId output : node.outputs) {
      expect(output >= 0 && output < std::ssize(graph.values), "a node's output does not exist");
    }
    graph.adopt(std::move(node));
  }
  const auto read_port = [](const fb::Port& port) {
    return Port{port.name()->str(), port.value()};
  };
  graph.inputs = each(table.inputs(), read_port);
  graph.outputs = each(table.outputs(), read_port);
  return graph;
}

TensorInfo read_info(const fb::TensorInfo& table) {
  return {table.name()->str(), read_dtype(table.dtype()), to_ints(Shape(span_of(table.shape())))};
}

/// The inputs or the outputs of a plan. Version 1 has none, and takes the model's.
template <typename List>
std::vector<TensorInfo> read_ports(const fb::Plan& plan, const List* list,
                                   const std::vector<TensorInfo>& of_model) {
  std::vector<TensorInfo> infos = list != nullptr ? each(list, read_info) : of_model;
  for (size_t i = 0; i < infos.size() && plan.symbols() == nullptr; ++i)
    element_count(infos[i].shape);
  return infos;
}

StageLinks read_links(const fb::Plan& plan, std::span<const TensorInfo> inputs,
                      const SizeReader& sizes) {
  StageLinks links = fixed_links(inputs);
  links.junction = plan.junction();
  if (plan.parameters() != nullptr) {
    links.parameters = each(plan.parameters(), [](const fb::Parameter& p) { return p.value(); });
  }
  if (const fb::Exit* exit = plan.exit()) {
    const auto read_carried = [](const fb::Carried& carried) {
      return StageExit::Carried{carried.tensor(), carried.appended()};
    };
    links.exit = {exit->junction(), each(exit->carried(), read_carried),
                  sizes(span_of(exit->arguments())), exit->decider()};
  }
  return links;
}

DecoderSettings read_decoder(const fb::Decoder& table) {
  DecoderSettings decoder{{{}, vector_of(table.merges()), table.tokenizer_json()->str()},
                          vector_of(table.stop_tokens()),
                          table.chat_template()->str(),
                          {},
                          table.context_limit(),
                          table.run_limit()};
  expect(decoder.context_limit > 0 && decoder.context_limit <= INT32_MAX && decoder.run_limit > 0,
         "it has no room for tokens");
  const std::string_view vocabulary = table.vocabulary()->string_view();
  for (uint32_t start = 0; const uint32_t end : span_of(table.token_ends())) {
    expect(start <= end && end <= vocabulary.size(), "a token is misplaced");
    decoder.tokenizer.vocabulary.emplace_back(vocabulary.substr(start, end - start));
    start = end;
  }
  for (const fb::NamedText* token : *table.template_tokens()) {
    decoder.template_tokens[token->name()->str()] = token->text()->str();
  }
  return decoder;
}

template <typename Enum>
std::optional<Enum> choice_of(std::optional<uint8_t> code) {
  return code ? std::optional(static_cast<Enum>(*code)) : std::nullopt;
}

Settings read_settings(const fb::Container& root) {
  const fb::ImageSettings& image = *root.image();
  const auto size = [](const fb::Size* s) {
    return s == nullptr ? std::nullopt : std::optional(ImageSize{s->width(), s->height()});
  };
  Settings settings{
      {image.resize_shorter(), size(image.resize()), size(image.crop()), vector_of(image.mean()),
       vector_of(image.std()), choice_of<ChannelOrder>(image.channel_order()),
       choice_of<Letterbox>(image.letterbox()), image.letterbox_fill(),
       choice_of<PixelRange>(image.pixel_range())},
      root.as_written(),
      root.prefer_size(),
      root.fingerprint(),
      each(root.runtimes(), read_text),
      root.memory_limit()};
  expect(root.precision() <= static_cast<uint8_t>(CpuPrecision::kFast), "its precision is unknown");
  settings.precision = static_cast<CpuPrecision>(root.precision());
  if (const auto* layouts = root.input_layouts()) {
    for (const fb::InputLayout* input : *layouts) {
      settings.input_layouts[input->name()->str()] = static_cast<TensorLayout>(input->layout());
    }
  }
  for (size_t i = 0; root.ranges() != nullptr && i < root.ranges()->size(); ++i) {
    const fb::InputRanges& input = *root.ranges()->Get(i);
    const std::span bounds = span_of(input.bounds());
    std::vector<SizeRange>& ranges = settings.ranges[input.name()->str()];
    for (size_t j = 0; j + 1 < bounds.size(); j += 2) {
      expect(bounds[j] >= 0 && bounds[j] <= bounds[j + 1], "a range is empty");
      ranges.push_back({bounds[j], bounds[j + 1]});
    }
  }
  if (root.decoder() != nullptr) {
    settings.decoder = std::make_shared<const DecoderSettings>(read_decoder(*root.decoder()));
  }
  return settings;
}

Target read_target(const fb::Plan& plan) {
  const auto read_runtime = [](const fb::RuntimeTarget& other) {
    return RuntimeTarget{other.runtime()->str(), other.family()->str(), other.kernel_set()};
  };
  return {plan.cpu()->str(), plan.kernel_set(), each(plan.runtimes(), read_runtime)};
}

Bytes read_source_file(const fb::SourceFile& table, const SectionLoader& section) {
  const std::vector<Tensor> patches = each(table.patches(), [&](const fb::Patch& patch) {
    const Value value = read_graph_value(*patch.weights(), section);
    expect(value.constant && !value.constant->layout().repeats(), "a patch has no weights");
    return *value.constant;
  });
  const Bytes rest = section(table.rest());
  size_t size = rest.size;
  for (const Tensor& weights : patches) size += weights.type().bytes();
  const std::shared_ptr<std::byte> file = allocate_pages(static_cast<int64_t>(size));

  size_t written = 0, taken = 0;
  const auto fill_up_to = [&](uint64_t offset) {
    expect(offset >= written && rest.contains(taken, offset - written), "a patch is misplaced");
    std::copy_n(rest.data.get() + taken, offset - written, file.get() + written);
    taken += offset - std::exchange(written, offset);
  };
  for (uint32_t i = 0; i < patches.size(); ++i) {
    const fb::Patch& patch = *table.patches()->Get(i);
    const Tensor weights = patches[i].dense();
    fill_up_to(patch.offset());
    copy_strided(file.get() + written,
                 read_layout(*patch.layout(), weights.shape(), weights.count()), weights.storage(),
                 weights.layout(), size_of(weights.dtype()));
    written += weights.type().bytes();
  }
  fill_up_to(size);
  return {file, size};
}

}  // namespace

void check_options(const Settings& settings, bool as_written,
                   std::span<const std::string> extra_outputs) {
  require<InputError>(
      !as_written || settings.as_written,
      "the layouts and the rewrites of a container are settled; give the .onnx model");
  require<InputError>(
      extra_outputs.empty(),
      "the outputs of a container are settled; compile the .onnx model with --extra-output");
}

void refuse_decoder(const Settings& settings) {
  require<InputError>(settings.decoder == nullptr,
                      "it is a compiled language model; run it with `edgewise generate` (Generator "
                      "in Python), or give the folder that it was made from");
}

bool has_magic(const Bytes& file) {
  return file.text().starts_with({kMagic.data(), kMagic.size()});
}

Reader::Reader(Bytes file) : file_(std::move(file)) {
  constexpr std::string_view kTruncated = "the file is truncated";
  Header header;
  expect(file_.size >= sizeof(header), kTruncated);
  std::memcpy(&header, file_.data.get(), sizeof(header));
  require<UnsupportedError>(
      header.version >= 1 && header.version <= kVersion,
      "the container has format version {}, and this release reads up to version {}; use a newer "
      "Edgewise or compile the model again",
      header.version, kVersion);
  expect(file_.contains(header.metadata_offset, header.metadata_size), kTruncated);
  // A copy stays as it was verified, whatever becomes of the file.
  const auto copy = allocate_pages(static_cast<int64_t>(header.metadata_size));
  std::memcpy(copy.get(), file_.data.get() + header.metadata_offset, header.metadata_size);
  metadata_ = {copy, header.metadata_size};
  expect(checksum(metadata_.span()) == header.metadata_checksum, "its metadata fails the checksum");

  const auto* start = reinterpret_cast<const uint8_t*>(copy.get());
  expect(header.metadata_offset % kAlignment == 0 && metadata_.size < FLATBUFFERS_MAX_BUFFER_SIZE,
         "its metadata is misplaced");
  constexpr uint32_t kMaxDepth = 64;
  flatbuffers::Verifier verifier(start, metadata_.size, kMaxDepth, metadata_.size);
  expect(fb::VerifyContainerBuffer(verifier), "its metadata is malformed");
  root_ = fb::GetContainer(start);
  in_context<InvalidModelError>("", [&] { read_contents(); });
}

void Reader::read_contents() {
  settings_ = read_settings(*root_);
  const fb::Source* source = root_->source();
  const fb::Graph& graph = *root_->graph();
  expect((graph.symbols() != nullptr) == (settings_.decoder != nullptr),
         "its graph is of the wrong kind");
  std::shared_ptr<Symbols> symbols;
  const SizeReader sizes = read_symbols(graph.symbols(), symbols);
  const auto read_port = [&](const fb::Port& port) {
    expect(static_cast<uint32_t>(port.value()) < graph.values()->size(), "a port has no value");
    const TensorType type = read_type(*graph.values()->Get(port.value()), sizes);
    const auto shown = [](Size size) { return size.is_open() ? kDynamic : size.typical(); };
    return TensorInfo{port.name()->str(), type.dtype, to_ints(with_sizes(type.shape, shown))};
  };
  inputs_ = has_source() ? each(source->inputs(), read_info) : each(graph.inputs(), read_port);
  outputs_ = has_source() ? each(source->outputs(), read_info) : each(graph.outputs(), read_port);
  std::vector<uint64_t> fingerprints(root_->plans()->size(), settings_.fingerprint);
  if (has_source()) fingerprints = vector_of(source->fingerprints());
  expect(fingerprints.size() == root_->plans()->size(), "a plan has no fingerprint");
  for (const fb::Plan* plan : *root_->plans()) {
    StoredPlan stored{read_target(*plan), read_ports(*plan, plan->inputs(), inputs_),
                      fingerprints[plans_.size()]};
    stored.links = read_links(*plan, stored.inputs, read_symbols(plan->symbols(), stored.symbols));
    plans_.push_back(std::move(stored));
  }
}

Bytes Reader::section(uint32_t index) const {
  expect(index < root_->sections()->size(), "a section is missing");
  const fb::Section& section = *aligned(root_->sections())->Get(index);
  expect(file_.contains(section.offset(), section.size()) && section.offset() % kAlignment == 0,
         "a section is misplaced");
  Bytes bytes = file_.slice(section.offset(), section.size());
  expect(checksum(bytes.span()) == section.checksum(), "its weights fail the checksum");
  return bytes;
}

void Reader::verify_sections() const {
  for (uint32_t i = 0; i < root_->sections()->size(); ++i) section(i);
}

bool Reader::has_source() const { return root_->source() != nullptr; }

std::pair<Program, StageLinks> Reader::stage(size_t index) const {
  return in_context<InvalidModelError>("", [&] {
    const fb::Plan& plan = *root_->plans()->Get(index);
    // It gets symbols of its own, since reading its steps adds formulas to them.
    std::shared_ptr<Symbols> symbols;
    const SizeReader sizes = read_symbols(plan.symbols(), symbols);
    const auto read_shape = [&](const fb::Sizes& shape) {
      return Shape(sizes(span_of(shape.sizes())));
    };
    Program program{
        .target = plans_[index].target,
        .inputs = plans_[index].inputs,
        .outputs = read_ports(plan, plan.outputs(), outputs_),
        .steps = each(plan.steps(), [&](const fb::Step& step) { return read_step(step, sizes); }),
        .arena_bytes = plan.arena_bytes(),
        .peak_live_bytes = plan.peak_live_bytes(),
        .buffers = each(aligned(plan.buffers()), read_buffer),
        .tile_bytes = plan.tile_bytes(),
        .device_buffers = vector_of(plan.device_buffers()),
        .fallbacks = each(plan.fallbacks(), read_text),
        .symbols = symbols,
        .port_shapes = each(plan.port_shapes(), read_shape)};
    for (size_t i = 0; plan.untransformed() != nullptr && i < plan.untransformed()->size(); ++i) {
      const fb::Untransformed& entry = *plan.untransformed()->Get(i);
      const Value source =
          read_graph_value(*entry.source(), std::bind_front(&Reader::section, this));
      expect(source.constant && entry.buffer() < plan.weights()->size(), "weights are missing");
      program.untransformed.emplace(entry.buffer(), *source.constant);
    }
    for (const uint32_t weights : *plan.weights()) {
      const bool is_stored = !program.untransformed.contains(std::ssize(program.weights));
      program.weights.push_back(is_stored ? section(weights) : Bytes());
    }
    return std::pair(std::move(program), read_links(plan, plans_[index].inputs, sizes));
  });
}

Source::Files Reader::source_files() const {
  Source::Files files;
  for (const fb::SourceFile* file : *root_->source()->files()) {
    files[file->name()->str()] = in_context<InvalidModelError>(
        "", [&] { return read_source_file(*file, std::bind_front(&Reader::section, this)); });
  }
  expect(files.contains(""), "its model is missing");
  return files;
}

Graph Reader::graph() const {
  return in_context<InvalidModelError>(
      "", [&] { return read_graph(*root_->graph(), std::bind_front(&Reader::section, this)); });
}

}  // namespace edgewise::container
