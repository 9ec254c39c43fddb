#include "formats/container/container.h"
#include "formats/container/sections.h"
#include "formats/container/sizes.h"
#include "schema_generated.h"

namespace edgewise::container {
namespace {

using flatbuffers::Offset;

/// More than the metadata of a step usually takes.
constexpr int64_t kMostStepBytes = 2048;

/// The size of the model's files, or else of its weights.
int64_t model_bytes(const Graph& graph, const Source* source) {
  int64_t bytes = 0;
  for (const Value& value : graph.values) {
    if (!value.constant || value.constant->layout().repeats()) continue;
    bytes += value.type.bytes().typical();
  }
  if (source == nullptr) return bytes;
  for (const auto& [name, file] : source->files) bytes += static_cast<int64_t>(file.size);
  return bytes;
}

/// Arguments are gathered in braces, because that fixes their order and so the file's bytes.
class MetadataWriter {
 public:
  explicit MetadataWriter(SectionWriter& sections) : sections_(sections) {}

  std::span<const std::byte> finish(const Graph& graph, std::span<const Plan> plans,
                                    const Settings& settings, const Source* source);

 private:
  template <typename Table, typename... Parameters>
  Offset<Table> create(Offset<Table> (*function)(flatbuffers::FlatBufferBuilder&, Parameters...),
                       const std::type_identity_t<std::tuple<Parameters...>>& fields) {
    return std::apply([&](const auto&... field) { return function(b_, field...); }, fields);
  }

  template <typename List>
  Offset<flatbuffers::Vector<typename List::value_type>> numbers(const List& list) {
    return b_.CreateVector(list.data(), list.size());
  }

  Ints encoded(std::span<const Size> list) {
    Ints stored;
    for (const Size size : list) stored.push_back(size_writer_(size));
    return stored;
  }
  Offset<flatbuffers::Vector<int64_t>> sizes(std::span<const Size> list) {
    return numbers(encoded(list));
  }

  template <typename List>
  auto each(const List& list) {
    std::vector<decltype(this->table(*list.begin()))> tables;
    tables.reserve(list.size());
    for (const auto& item : list) tables.push_back(table(item));
    return b_.CreateVector(tables);
  }

  Offset<flatbuffers::String> table(const std::string& text) { return b_.CreateSharedString(text); }

  Offset<fb::Layout> table(const Layout& layout) {
    return create(fb::CreateLayout, {sizes(flatten_modes(layout)), size_writer_(layout.offset())});
  }

  Offset<fb::Attribute> table(const Attributes::Map::value_type& entry) {
    const auto& [name, value] = entry;
    Ints ints;
    Floats floats;
    std::string text;
    if (const auto* one = std::get_if<int64_t>(&value)) ints = {*one};
    if (const auto* one = std::get_if<double>(&value)) floats = {*one};
    if (const auto* string = std::get_if<std::string>(&value)) text = *string;
    if (const auto* list = std::get_if<Ints>(&value)) ints = *list;
    if (const auto* list = std::get_if<Floats>(&value)) floats = *list;
    if (const auto* list = std::get_if<Sizes>(&value)) ints = encoded(*list);
    return create(fb::CreateAttribute, {table(name), static_cast<fb::AttributeKind>(value.index()),
                                        numbers(ints), numbers(floats), table(text)});
  }

  Offset<fb::Port> table(const Port& port) {
    return fb::CreatePort(b_, table(port.name), port.value);
  }

  Offset<fb::InputLayout> table(const TensorLayouts::value_type& entry) {
    return fb::CreateInputLayout(b_, table(entry.first), static_cast<uint8_t>(entry.second));
  }

  Offset<fb::Operand> table(const Operand& operand) {
    return create(fb::CreateOperand,
                  {static_cast<uint8_t>(operand.type.dtype), sizes(operand.shape()),
                   table(operand.layout), operand.packed_shape ? sizes(*operand.packed_shape) : 0,
                   static_cast<uint8_t>(operand.space), operand.location, operand.tile_stride});
  }

  Offset<fb::RunnerUp> table(const RunnerUp& other) {
    return create(fb::CreateRunnerUp, {table(other.kernel), table(other.layout), other.nanoseconds,
                                       other.conversion_nanoseconds, other.measured});
  }

  Offset<fb::RuntimeTarget> table(const RuntimeTarget& target) {
    return create(fb::CreateRuntimeTarget,
                  {table(target.runtime), table(target.family), target.kernel_set});
  }

  Offset<fb::TensorInfo> table(const TensorInfo& info) {
    return create(fb::CreateTensorInfo,
                  {table(info.name), static_cast<uint8_t>(info.dtype), numbers(info.shape)});
  }

  Offset<fb::Value> table(const Value& value, std::optional<SectionWriter::Written> stored) {
    return create(fb::CreateValue,
                  {static_cast<uint8_t>(value.type.dtype), sizes(value.type.shape),
                   value.constant ? constant(*value.constant, std::move(stored)) : 0,
                   value.quantization ? table(*value.quantization) : 0});
  }

  Offset<fb::Patch> table(const std::pair<const size_t, SectionWriter::Written>& patch) {
    const Tensor& weights = patch.second.recipe.source;
    return create(fb::CreatePatch,
                  {patch.first, table({weights.type(), kNoNode, weights}, patch.second),
                   table(weights.layout())});
  }

  Offset<fb::SourceFile> table(const Source::Files::value_type& file) {
    const auto patches = sections_.find_within(file.second);
    return create(fb::CreateSourceFile,
                  {table(file.first), sections_.add_rest(file.second, patches), each(patches)});
  }

  Offset<fb::Step> table(const Step& step) {
    return create(fb::CreateStep,
                  {table(step.runtime), table(step.kernel), table(std::string(step.op.name())),
                   each(step.attributes().entries()), each(step.inputs), each(step.outputs),
                   each(step.sources), step.nanoseconds, step.measured, each(step.runners_up),
                   step.tiles, step.joins_previous, step.key});
  }

  Offset<fb::InputRanges> table(const Ranges::value_type& entry) {
    Ints bounds;
    for (const auto [least, most] : entry.second) bounds.insert(bounds.end(), {least, most});
    return create(fb::CreateInputRanges, {table(entry.first), numbers(bounds)});
  }

  Offset<fb::Sizes> table(const Shape& shape) { return fb::CreateSizes(b_, sizes(shape)); }
  Offset<fb::Formula> table(const Ints& terms) { return fb::CreateFormula(b_, numbers(terms)); }
  Offset<fb::Parameter> table(std::optional<int64_t> value) {
    return fb::CreateParameter(b_, value);
  }

  Offset<fb::Carried> table(const StageExit::Carried& carried) {
    return fb::CreateCarried(b_, carried.tensor, carried.appended);
  }

  Offset<fb::Exit> table(const StageExit& exit) {
    return create(fb::CreateExit,
                  {exit.junction, each(exit.carried), sizes(exit.arguments), exit.decider});
  }

  Offset<fb::Guard> table(const Guard& guard) {
    return create(fb::CreateGuard, {size_writer_(guard.size), static_cast<uint8_t>(guard.kind),
                                    table(guard.origin)});
  }

  /// It comes after all else that has sizes.
  Offset<fb::Symbols> table(const Symbols& symbols) {
    const std::vector<int64_t> typical = symbols.typical_symbols();
    std::vector<Offset<fb::Variable>> variables;
    for (const Variable& each : symbols.variables()) {
      variables.push_back(create(
          fb::CreateVariable, {static_cast<uint8_t>(each.kind), size_writer_(each.left),
                               size_writer_(each.right), each.stated.least, each.stated.most,
                               variables.size() < typical.size() ? typical[variables.size()] : 0}));
    }
    const auto guards = each(symbols.guards());
    return create(fb::CreateSymbols,
                  {b_.CreateVector(variables), each(size_writer_.formulas), guards});
  }

  Offset<fb::Plan> table(const Plan& plan) {
    size_writer_ = {};
    std::vector<uint32_t> weights;
    std::vector<Offset<fb::Untransformed>> untransformed;
    for (const WeightRecipe& recipe : plan.recipes) {
      const SectionWriter::Written& stored = written_.at(&recipe);
      const std::optional<uint32_t> section =
          recipe.transform ? transformed_section(recipe, stored.section) : stored.section;
      if (!section) {
        const auto source = table({recipe.source.type(), kNoNode, recipe.source}, stored);
        untransformed.push_back(fb::CreateUntransformed(b_, weights.size(), source));
      }
      weights.push_back(section.value_or(stored.section));
    }
    const Program& program = plan.program;
    std::vector<fb::ArenaBuffer> buffers;
    buffers.reserve(program.buffers.size());
    for (const auto& [offset, bytes, first, last] : program.buffers)
      buffers.emplace_back(offset, bytes, first, last);
    const auto steps = each(program.steps);
    const auto port_shapes = each(program.port_shapes);
    const StageLinks& links = plan.links;
    const Offset<fb::Exit> exit = links.exit ? table(*links.exit) : 0;
    const bool has_links = links.junction != 0 || program.symbols != nullptr;
    return create(fb::CreatePlan,
                  {table(program.target.cpu), program.target.kernel_set, steps, program.arena_bytes,
                   program.peak_live_bytes, numbers(weights), program.tile_bytes,
                   b_.CreateVectorOfStructs(buffers), each(program.target.runtimes),
                   numbers(program.device_buffers), each(program.fallbacks), each(program.inputs),
                   each(program.outputs), program.symbols ? table(*program.symbols) : 0,
                   port_shapes, links.junction, has_links ? each(links.parameters) : 0, exit,
                   b_.CreateVector(untransformed)});
  }

  Offset<fb::Node> table(const Node& node) {
    return create(fb::CreateNode,
                  {table(std::string(node.op.name())), each(node.op.attributes().entries()),
                   numbers(node.inputs), numbers(node.outputs), each(node.sources)});
  }

  Offset<fb::NamedText> table(const std::pair<const std::string, std::string>& entry) {
    return create(fb::CreateNamedText, {table(entry.first), table(entry.second)});
  }

  Offset<fb::Decoder> table(const DecoderSettings& decoder) {
    std::string vocabulary;
    std::vector<uint32_t> ends;
    ends.reserve(decoder.tokenizer.vocabulary.size());
    for (const std::string& token : decoder.tokenizer.vocabulary)
      ends.push_back((vocabulary += token).size());
    return create(
        fb::CreateDecoder,
        {table(vocabulary), numbers(ends), numbers(decoder.tokenizer.merges),
         table(decoder.tokenizer.json), numbers(decoder.stop_tokens), table(decoder.chat_template),
         each(decoder.template_tokens), decoder.context_limit, decoder.run_limit});
  }

  Offset<fb::Graph> table(const Graph& graph) {
    size_writer_ = {};
    std::vector<Offset<fb::Value>> values;
    for (const Value& value : graph.values) {
      const auto id = static_cast<ValueId>(values.size());
      values.push_back(table(value, sections_.find(id)));
    }
    return create(fb::CreateGraph,
                  {b_.CreateVector(values), each(graph.nodes), each(graph.inputs),
                   each(graph.outputs), graph.symbols ? table(*graph.symbols) : 0});
  }

  Offset<fb::Constant> constant(const Tensor& tensor,
                                std::optional<SectionWriter::Written> stored) {
    if (!stored || stored->recipe.source.type() != tensor.type()) {
      // Its open sizes are broadcasts, so they change nothing of what is stored.
      const Layout layout = tensor.layout().compacted();
      const Shape shape = with_sizes(tensor.shape(), &Size::typical);
      const uint32_t section =
          sections_.add({tensor.restrided(shape, with_sizes(tensor.layout(), &Size::typical)), -1,
                         shape, with_sizes(layout, &Size::typical)});
      stored = {{tensor, -1, tensor.shape(), layout}, section};
    }
    return create(fb::CreateConstant,
                  {stored->section, sizes(stored->recipe.shape), table(stored->recipe.layout)});
  }

  Offset<fb::Quantization> table(const Quantization& q) {
    return create(fb::CreateQuantization, {numbers(q.scales), numbers(q.zero_points), q.axis});
  }

  Offset<fb::ImageSettings> table(const ImageSettings& image) {
    const auto size = [](const std::optional<ImageSize>& s) {
      return s ? fb::Size(s->width, s->height) : fb::Size();
    };
    const fb::Size resize = size(image.resize), crop = size(image.crop);
    const auto code = [](const auto& choice) {
      return choice ? std::optional(static_cast<uint8_t>(*choice)) : std::nullopt;
    };
    return create(
        fb::CreateImageSettings,
        {image.resize_shorter, image.resize ? &resize : nullptr, image.crop ? &crop : nullptr,
         numbers(image.mean), numbers(image.std), code(image.channel_order), code(image.letterbox),
         image.letterbox_fill, code(image.pixel_range)});
  }

  /// Writes all weights in the order in which a run reads them, and after those the sources of the
  /// transformed ones.
  void write_plain_weights(std::span<const Plan> plans) {
    for (const bool is_transformed : {false, true}) {
      for (const Plan& plan : plans) {
        for (const WeightRecipe& recipe : plan.recipes) {
          if ((recipe.transform != nullptr) != is_transformed) continue;
          const Tensor& source = recipe.source;
          const WeightRecipe plain =
              is_transformed
                  ? WeightRecipe{source, recipe.value, source.shape(), source.layout().compacted()}
                  : recipe;
          written_.emplace(&recipe, SectionWriter::Written{plain, sections_.add(plain)});
        }
      }
    }
  }

  /// Empty if there is no room for it. `source` is the section of its source.
  std::optional<uint32_t> transformed_section(const WeightRecipe& recipe, uint32_t source) {
    for (auto [known, end] = transformed_.equal_range(source); known != end; ++known) {
      if (known->second.recipe.packs_like(recipe)) return known->second.section;
    }
    if (sections_.size() + recipe.bytes() > most_bytes_) return std::nullopt;
    return transformed_.insert({source, {recipe, sections_.add(recipe)}})->second.section;
  }

  SectionWriter& sections_;
  std::multimap<uint32_t, SectionWriter::Written> transformed_;  ///< By the section of the source.
  std::map<const WeightRecipe*, SectionWriter::Written> written_;
  /// What the sections may come to with transformed weights.
  int64_t most_bytes_ = 0;
  SizeWriter size_writer_;
  flatbuffers::FlatBufferBuilder b_;
};

std::span<const std::byte> MetadataWriter::finish(const Graph& graph, std::span<const Plan> plans,
                                                  const Settings& settings, const Source* source) {
  write_plain_weights(plans);
  const auto graph_table = table(graph);
  Offset<fb::Source> source_table;
  if (source != nullptr) {
    source_table = create(fb::CreateSource, {each(source->files), each(source->inputs),
                                             each(source->outputs), numbers(source->fingerprints)});
  }
  most_bytes_ = 2 * model_bytes(graph, source) - b_.GetSize();
  for (const Plan& plan : plans) most_bytes_ -= kMostStepBytes * std::ssize(plan.program.steps);
  const auto plan_tables = each(plans);
  std::vector<fb::Section> sections;
  sections.reserve(sections_.sections().size());
  for (const auto& [offset, size, sum] : sections_.sections())
    sections.emplace_back(offset, size, sum);
  b_.Finish(create(
      fb::CreateContainer,
      {b_.CreateVectorOfStructs(sections), graph_table, plan_tables, table(settings.image),
       settings.as_written, settings.prefer_size, settings.fingerprint, each(settings.runtimes),
       source_table, settings.memory_limit, each(settings.input_layouts), each(settings.ranges),
       settings.decoder ? table(*settings.decoder) : 0, static_cast<uint8_t>(settings.precision)}));
  return std::as_bytes(std::span(b_.GetBufferPointer(), b_.GetSize()));
}

}  // namespace

void write(const std::filesystem::path& path, const Graph& graph, std::span<const Plan> plans,
           const Settings& settings, const Source* source) {
  AtomicFile file(path);
  file.write(std::array<std::byte, round_up(sizeof(Header), kAlignment)>{});
  SectionWriter sections(file);
  MetadataWriter writer(sections);
  const std::span<const std::byte> metadata = writer.finish(graph, plans, settings, source);
  const Header header{.metadata_offset = static_cast<uint64_t>(file.size()),
                      .metadata_size = metadata.size(),
                      .metadata_checksum = checksum(metadata)};
  file.write(metadata);
  file.overwrite(0, std::as_bytes(std::span(&header, 1)));
  file.commit();
}

}  // namespace edgewise::container
