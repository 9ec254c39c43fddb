#include "quantize/output_channels.h"

#include <map>

#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/movement.h"
#include "quantize/channels.h"

namespace edgewise::quant {
namespace {

bool squashes(OpKind op) {
  return op == Op::kSigmoid || op == Op::kHardSigmoid || op == Op::kSoftmax || op == Op::kExp;
}

/// The index of the element of `to` whose coordinates are nearest to those of `index` in `from`.
int64_t nearest_element(int64_t index, const Shape& from, const Shape& to) {
  int64_t nearest = 0, stride = 1;
  for (size_t axis = from.size(); axis-- > 0; index /= from[axis]) {
    nearest += std::min(index % from[axis], to[axis] - 1) * stride;
    stride *= to[axis];
  }
  return nearest;
}

class ChannelTracer {
 public:
  explicit ChannelTracer(const Graph& graph) : graph_(graph) {}

  const OutputChannels& trace(ValueId value) {
    if (const auto known = traced_.find(value); known != traced_.end()) return known->second;
    const Node* node = graph_.producer(value);
    if (!is_float(graph_.type(value).dtype)) {
      return traced_[value] = fresh(value, {}, Kind::kLabel);
    }
    if (node == nullptr || graph_.type(value).count() == 0)
      return traced_[value] = fresh(value, {});
    OutputChannels channels = result_of(*node, value);
    if (squashes(node->op.kind()) || squashes(node->op.activation().kind)) {
      std::ranges::replace(channels.kinds, Kind::kNumber, Kind::kSquashed);
    }
    return traced_[value] = std::move(channels);
  }

 private:
  using Kind = OutputChannels::Kind;

  OutputChannels result_of(const Node& node, ValueId value) {
    const Shape& shape = graph_.shape(value);
    if (node.op.as<ops::Convolution>()) return fresh(value, Channels::of(shape));
    if (node.op == Op::kConcat) return joined(node);
    if (node.op == Op::kView) {
      const Layout view = view_of(node.op);
      return taken(value, node.inputs[0], [&](int64_t i) { return view.at(i); });
    }
    // Elementwise operators, pools, resizes and the like leave channels where they are.
    std::vector<ValueId> operands(node.inputs.begin(), node.inputs.end());
    std::erase_if(operands, [&](ValueId input) {
      return graph_.constant(input) != nullptr || graph_.shape(input).size() != shape.size() ||
             graph_.type(input).count() == 0;
    });
    if (operands.empty()) return fresh(value, {shape.empty() ? 1 : shape.back(), 1});
    const ValueId finest =
        std::ranges::max(operands, {}, [&](ValueId input) { return trace(input).kinds.size(); });
    const Shape& from = graph_.shape(finest);
    if (from == shape) return trace(finest);
    return taken(value, finest, [&](int64_t i) { return nearest_element(i, shape, from); });
  }

  OutputChannels fresh(ValueId value, Channels where, Kind kind = Kind::kNumber) const {
    OutputChannels result{std::vector(where.count, kind)};
    for (int64_t i = 0, count = graph_.type(value).count(); i < count; ++i) {
      result.of_element.push_back(static_cast<int32_t>(i / where.stride % where.count));
    }
    return result;
  }

  /// Element i of `value` has the channel of element `position(i)` of `source`.
  OutputChannels taken(ValueId value, ValueId source, const auto& position) {
    const OutputChannels& from = trace(source);
    OutputChannels result{from.kinds};
    for (int64_t i = 0, count = graph_.type(value).count(); i < count; ++i) {
      result.of_element.push_back(from.of_element[position(i)]);
    }
    return result;
  }

  /// Operands share no channel, since they may have been scaled apart.
  OutputChannels joined(const Node& concat) {
    const TensorType& type = graph_.type(concat.outputs[0]);
    const int64_t row = element_count(type.shape.from(concat.op.get<ops::Concat>().axis));
    const int64_t rows = type.count() / row;
    OutputChannels result{{}, std::vector<int32_t>(type.count())};
    int64_t start = 0;
    for (const ValueId input : concat.inputs) {
      const OutputChannels& operand = trace(input);
      const int64_t count = std::ssize(operand.of_element), length = count / rows;
      const auto first = static_cast<int32_t>(result.kinds.size());
      for (int64_t i = 0; i < count; ++i) {
        result.of_element[i / length * row + start + i % length] = first + operand.of_element[i];
      }
      result.kinds.insert(result.kinds.end(), operand.kinds.begin(), operand.kinds.end());
      start += length;
    }
    return result;
  }

  const Graph& graph_;
  std::map<ValueId, OutputChannels> traced_;
};

}  // namespace

OutputChannels trace_channels(const Graph& graph, ValueId value) {
  return ChannelTracer(graph).trace(value);
}

}  // namespace edgewise::quant
