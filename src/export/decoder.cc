#include "export/decoder.h"

#include "graph/decoder.h"
#include "graph/substitute.h"
#include "ops/cache.h"
#include "ops/index.h"

namespace edgewise {
namespace {

class DecoderFixer {
 public:
  DecoderFixer(const Graph& open, int64_t count, int64_t context)
      : open_(open),
        sizes_(decoder::dimensions_of(open)),
        depends_(decoder::depends_on_tokens(open)),
        count_(count),
        context_(context),
        copier_(open, graph_, symbols_for(count, context)),
        tabulator_(open, tables_, symbols_for(context, 0)) {
    const ValueId tokens = graph_.add_input("tokens", {DType::kInt32, {count}});
    positions_ = graph_.add_input("positions", {DType::kInt32, {count}});
    copier_.set(open.inputs[decoder::kTokens].value, b_.cast(tokens, DType::kInt64));
    for (const Node& node : open.nodes) {
      if (const auto* append = node.op.as<ops::AppendCache>())
        offsets_.push_back(append->slot.offset);
    }
    std::ranges::sort(offsets_);
  }

  Graph fix(bool gives_logits) && {
    for (const Node& node : open_.nodes) {
      if (!depends_[node.outputs[0]]) {
        tabulator_.copy(node);
      } else if (node.op == Op::kReadCache) {
        copier_.set(node.outputs[0], with_past(*open_.producer(node.inputs[1])));
      } else if (node.op != Op::kAppendCache) {
        add_node(node);
      }
    }
    if (gives_logits)
      graph_.outputs.insert(graph_.outputs.begin(),
                            {"logits", copier_.value(open_.outputs[0].value)});
    Graph graph = without_dead_code(graph_);
    const std::vector<int> readers = graph.count_readers();
    std::erase_if(graph.inputs, [&](const Port& input) { return readers[input.value] == 0; });
    return without_dead_code(graph);
  }

 private:
  /// It hides a key, and float16 holds twice as much.
  static constexpr double kHiding = -10000;

  static Sizes symbols_for(int64_t tokens, int64_t past) {
    return to_sizes(
        decoder::Dimensions<int64_t>{tokens, past, 1, ceil_div(past + tokens, kPageTokens)}
            .symbols());
  }

  void add_node(const Node& node) {
    for (const ValueId input : node.inputs) {
      if (!depends_[input] && !copier_.has(input) && open_.constant(input) == nullptr)
        look_up(input);
    }
    if (node.op != Op::kGather || copier_.b.dtype(copier_.value(node.inputs[1])) != DType::kInt64 ||
        root_of(open_, node.inputs[1]) != open_.inputs[decoder::kTokens].value) {
      return copier_.copy(node);
    }
    // NPUs have no int64.
    const ValueId tokens =
        b_.reshape(graph_.inputs[0].value, copier_.shape(open_.shape(node.inputs[1])));
    b_.set_sources(node.sources);
    copier_.set(node.outputs[0], b_.add(node.op, {copier_.value(node.inputs[0]), tokens}));
  }

  ValueId with_past(const Node& append) {
    const CacheSlot& slot = append.op.get<ops::AppendCache>().slot;
    const auto number = std::ranges::find(offsets_, slot.offset) - offsets_.begin();
    b_.set_sources(append.sources);
    const ValueId past = graph_.add_input(fmt::format("past_{}", number),
                                          {DType::kFloat32, {slot.heads, context_, slot.depth}});
    const ValueId added = b_.transpose(copier_.value(append.inputs[0]), {1, 0, 2});
    graph_.outputs.push_back({fmt::format("new_{}", number), added});
    return b_.concat({past, added}, 1);
  }

  /// Copies a value that depends only on positions.
  void look_up(ValueId x) {
    const Node& node = *open_.producer(x);
    if (node.op == Op::kView) return add_node(node);
    const Shape& shape = open_.shape(x);
    const Tensor table = *tables_.constant(tabulator_.value(x));
    const auto axis = static_cast<size_t>(std::ranges::find(shape, sizes_.tokens) - shape.begin());
    const auto open_axes = std::ranges::count_if(shape, &Size::is_open);
    const bool is_mask = element_count(shape) == sizes_.tokens * (sizes_.past + sizes_.tokens) &&
                         shape.back() == sizes_.past + sizes_.tokens &&
                         table.dtype() == DType::kFloat32;
    require<UnsupportedError>(axis < shape.size() && (open_axes == 1 || is_mask),
                              "node '{}' depends on positions in a way that no table can hold",
                              node.name());
    b_.set_sources(node.sources);
    copier_.set(x, is_mask ? b_.reshape(mask_of(node, table), copier_.shape(shape))
                           : b_.add(ops::Gather{axis}, {b_.constant(table), positions_}));
  }

  /// `table` has a row for each position, and a column for each key.
  ValueId mask_of(const Node& node, const Tensor& table) {
    const Shape square = {context_, context_};
    const Tensor all = table.view(square, Layout::identity(table.count())).copy(),
                 later({DType::kFloat32, square});
    float* mask = all.data<float>();
    for (int64_t i = 0; i < context_ * context_; ++i) {
      const int64_t row = i / context_, column = i % context_;
      mask[i] = std::max<float>(mask[i], kHiding);
      later.data<float>()[i] = column < row ? 0 : kHiding;
      require<UnsupportedError>(row == 0 || column == 0 || std::abs(row - column) >= count_ ||
                                    mask[i] == mask[i - context_ - 1],
                                "the mask of node '{}' differs from place to place", node.name());
    }
    const ValueId whole = b_.constant(all);
    const ValueId for_past = b_.elementwise(
        Op::kAdd, {b_.add(ops::Gather{}, {whole, positions_}),
                   b_.add(ops::Gather{}, {b_.constant(later), b_.slice(positions_, 0, 0, 1)})});
    return b_.concat({for_past, b_.slice(b_.slice(whole, 0, 0, count_), 1, 0, count_)}, 1);
  }

  const Graph& open_;
  decoder::Dimensions<Size> sizes_;
  std::vector<bool> depends_;
  int64_t count_, context_;
  /// The second folds all that depends only on positions, for the whole context at once.
  Graph graph_, tables_;
  GraphCopier copier_, tabulator_;
  Builder& b_ = copier_.b;
  ValueId positions_;
  Ints offsets_;  ///< Of the slots, in the order of the model's inputs.
};

}  // namespace

Graph fixed_decoder(const Graph& canonical, int64_t count, int64_t context, bool gives_logits) {
  return DecoderFixer(canonical, count, context).fix(gives_logits);
}

}  // namespace edgewise
