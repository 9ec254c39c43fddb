#include "ops/cache.h"

#include "legalize/decoder/rules.h"
#include "ops/matmul.h"

namespace edgewise::decoder {
namespace {

/// `x` before any casts between types of floats.
ValueId uncast(const Graph& graph, ValueId x) {
  while (const Node* cast = graph.producer(x, Op::kCast)) x = cast->inputs[0];
  return x;
}

/// The AppendCache behind keys or values [heads, tokens, depth], if they are all that it holds,
/// each head repeated for the queries that share it, and nothing else reads them.
const Node* find_append(const Rewriter& r, ValueId x) {
  const std::optional<Viewed> viewed = r.privately_viewed(x);
  const Node* read = viewed ? r.private_producer(viewed->root, Op::kReadCache) : nullptr;
  if (read == nullptr) return nullptr;
  const Shape &stored = r.shape(viewed->root), &shape = r.shape(x);
  const Size head = stored[1] * stored[2];
  if (shape[0].is_open() || shape[0] % stored[0] != 0 || shape[1] != stored[1] ||
      shape[2] != stored[2] ||
      viewed->view !=
          Layout({Mode{stored[0], head}, Mode{shape[0] / stored[0], 0}, Mode{head, 1}})) {
    return nullptr;
  }
  return r.graph().producer(read->inputs[1]);
}

class CacheAttender {
 public:
  explicit CacheAttender(const Graph& graph)
      : sizes_(dimensions_of(graph)), cache_(graph.inputs[kCache].value) {}

  Result operator()(Rewriter& r, const Node& node) {
    const auto* op = node.op.as<ops::Attention>();
    if (op == nullptr || op->fill) return std::nullopt;
    const ValueId queries = node.inputs[attention::kQueries];
    const Node* keys = find_append(r, node.inputs[attention::kKeys]);
    const Node* values = find_append(r, node.inputs[attention::kValues]);
    if (keys == nullptr || values == nullptr || r.shape(queries)[1] != sizes_.tokens)
      return std::nullopt;
    ops::CachedAttention attend{op->scale, keys->op.get<ops::AppendCache>().slot,
                                values->op.get<ops::AppendCache>().slot};
    if (attend.keys.heads != attend.values.heads) return std::nullopt;

    attend.keys.transposed = true;
    const std::vector<ValueId> visible = visible_keys(r, node);
    const Dims swapped = {1, 0, 2};
    r.set_sources(keys->sources);
    const ValueId key_count = r.add(ops::AppendCache{attend.keys}, keys->inputs);
    r.set_sources(node.sources);
    return r.transpose(r.add(attend, {r.transpose(queries, swapped), cache_, key_count,
                                      values->outputs[0], visible[0], visible[1]}),
                       swapped);
  }

 private:
  /// Layers that have the same mask share these.
  std::vector<ValueId> visible_keys(Rewriter& r, const Node& node) {
    const Shape one = {1, sizes_.tokens, sizes_.past + sizes_.tokens};
    ValueId mask = node.inputs.size() > attention::kMask ? node.inputs[attention::kMask]
                                                         : r.filled({DType::kFloat32, one}, 0);
    const Layout layout = r.known(mask) != nullptr ? r.known(mask)->layout() : r.viewed(mask).view;
    const std::optional<Layout::Rows> heads = layout.rows(element_count(one));
    if (heads && heads->starts.end_position() == heads->starts.first_position() + 1)
      mask = r.slice(mask, 0, 0, 1);
    const Viewed viewed = r.viewed(mask);
    for (const auto& [known, outputs] : found_) {
      if (known.root == viewed.root && known.view == viewed.view) return outputs;
    }
    return found_
        .emplace_back(viewed, r.add_many(ops::VisibleKeys{sizes_.pages * kPageTokens}, {mask}))
        .second;
  }

  Dimensions<Size> sizes_;
  ValueId cache_;
  std::vector<std::pair<Viewed, std::vector<ValueId>>> found_;
};

}  // namespace

Graph with_cache(Graph imported) {
  const Dimensions<Size> sizes = dimensions_of(imported);
  const ValueId cache = imported.inputs[kCache].value;
  std::map<ValueId, CacheSlot> slots;  // By the Concat's result.
  int64_t page_size = 0;
  for (size_t i = kInputs; i < imported.inputs.size(); ++i) {
    const auto& [name, past] = imported.inputs[i];
    const Shape& shape = imported.shape(past);
    const auto axis = static_cast<size_t>(std::ranges::find(shape, sizes.past) - shape.begin());
    const ValueId present = uncast(imported, imported.outputs[i - kInputs + 1].value);
    const Node* concat = imported.producer(present, Op::kConcat);
    require<UnsupportedError>(concat != nullptr && concat->op.get<ops::Concat>().axis == axis &&
                                  concat->inputs.size() == 2 &&
                                  uncast(imported, concat->inputs[0]) == past &&
                                  imported.type(present).dtype == DType::kFloat32 &&
                                  agree(imported.shape(concat->inputs[1])[axis], sizes.tokens),
                              "the present of '{}' is not that past followed by the new tokens, so "
                              "it cannot be kept as a cache",
                              name);
    slots[present] = {page_size, element_count(shape.before(axis)),
                      element_count(shape.from(axis + 1))};
    page_size += slots[present].size();
  }
  imported.values[cache].type.shape[1] = page_size;
  imported.outputs.resize(1);

  const Rule use_cache = [&](Rewriter& r, const Node& node) -> Result {
    if (!slots.contains(node.outputs[0])) return std::nullopt;
    const CacheSlot& slot = slots.at(node.outputs[0]);
    const ValueId x =
        r.transpose(r.reshape(node.inputs[1], {slot.heads, sizes.tokens, slot.depth}), {1, 0, 2});
    const ValueId count =
        r.add(ops::AppendCache{slot}, {x, cache, r.sizes({DType::kInt64, {1}}, {sizes.past})});
    return r.reshape(r.add(ops::ReadCache{slot, sizes.past + sizes.tokens}, {cache, count}),
                     r.shape(node.outputs[0]));
  };
  Graph graph = rewrite(std::move(imported), std::array{use_cache});
  const std::vector<int> readers = graph.count_readers();
  for (const auto& [name, past] : std::span(graph.inputs).subspan(kInputs)) {
    require<UnsupportedError>(
        readers[past] == 0, "'{}' is read apart from its present, so it cannot be kept as a cache",
        name);
  }
  graph.inputs.resize(kInputs);
  return without_dead_code(graph);
}

Rule attend_in_cache(const Graph& graph) { return CacheAttender(graph); }

}  // namespace edgewise::decoder
