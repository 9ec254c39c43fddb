#include "quantize/output_groups.h"

#include <functional>

#include "ops/convolution.h"
#include "quantize/channels.h"

namespace edgewise::quant {
namespace {

using Kind = OutputChannels::Kind;

/// The ratio of the standard deviations of neighbouring groups. Within it, a shared 8-bit scale
/// leaves each channel over 20 dB.
constexpr double kGroupWidth = 8;
/// Channels under this share of the widest are pruned, and what is left of them means nothing.
constexpr double kPrunedShare = 1e-9;
/// One output in this many may get a group by chance.
constexpr double kOddsOfChance = 100;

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

Tensor numbered(const Shape& shape, const std::function<int64_t(int64_t)>& channel_of) {
  Tensor result(TensorType{DType::kInt32, shape});
  for (int64_t i = 0, n = result.count(); i < n; ++i) result.data<int32_t>()[i] = channel_of(i);
  return result;
}

/// Traces the elements of a value back to the filters that compute them.
class ChannelTracer {
 public:
  explicit ChannelTracer(const Graph& graph) : graph_(graph) {}

  const OutputChannels& trace(ValueId value) {
    if (const auto known = traced_.find(value); known != traced_.end()) return known->second;
    const Node* node = graph_.producer(value);
    const TensorType& type = graph_.type(value);
    if (!is_float(type.dtype)) return traced_[value] = fresh(type.shape, {}, Kind::kLabel);
    if (node == nullptr || type.count() == 0) return traced_[value] = fresh(type.shape, {});
    OutputChannels channels = result_of(*node, type.shape);
    if (squashes(node->op.kind()) || squashes(node->op.activation().kind)) {
      std::ranges::replace(channels.kinds, Kind::kNumber, Kind::kSquashed);
    }
    return traced_[value] = std::move(channels);
  }

 private:
  OutputChannels result_of(const Node& node, const Shape& shape) {
    if (node.op.as<ops::Convolution>() != nullptr) return fresh(shape, Channels::of(shape));
    if (node.op == Op::kConcat) return joined(node);
    if (node.op == Op::kView) {
      const OutputChannels& source = trace(node.inputs[0]);
      return {source.kinds, source.of_element.view(shape, view_of(node.op)).dense()};
    }
    // Elementwise operators, pools, resizes and the like leave channels where they are.
    std::vector<ValueId> operands = node.inputs;
    std::erase_if(operands, [&](ValueId input) {
      return graph_.constant(input) != nullptr || graph_.shape(input).size() != shape.size() ||
             graph_.type(input).count() == 0;
    });
    if (operands.empty()) return fresh(shape, {shape.empty() ? Size(1) : shape.back(), 1});
    const OutputChannels& finest = trace(
        std::ranges::max(operands, {}, [&](ValueId input) { return trace(input).kinds.size(); }));
    return {finest.kinds, finest.at(shape)};
  }

  static OutputChannels fresh(const Shape& shape, Channels where, Kind kind = Kind::kNumber) {
    return {std::vector(where.count, kind),
            numbered(shape, [&](int64_t i) { return i / where.stride % where.count; })};
  }

  /// Operands share no channel, since they may have been scaled apart.
  OutputChannels joined(const Node& concat) {
    std::vector<Kind> kinds;
    std::vector<Tensor> operands;
    for (const ValueId input : concat.inputs) {
      const OutputChannels& own = trace(input);
      operands.push_back(numbered(graph_.shape(input), [&](int64_t i) {
        return std::ssize(kinds) + own.of_element.data<int32_t>()[i];
      }));
      kinds.insert(kinds.end(), own.kinds.begin(), own.kinds.end());
    }
    return {kinds, concat.op.evaluate(operands)[0]};
  }

  const Graph& graph_;
  std::map<ValueId, OutputChannels> traced_;
};

/// The weakest features of an embedding trail off from the others, where another unit would leave a
/// gap. This drops those of the narrowest tenth that no gap sets apart.
void drop_tail(std::vector<size_t>& channels, const auto& deviation) {
  constexpr double kGap = 4;
  std::ranges::stable_sort(channels, {}, deviation);
  const auto last = channels.begin() + std::ssize(channels) / 10;
  auto first = last;
  while (first != channels.begin() && kGap * deviation(first[-1]) > deviation(*first)) --first;
  channels.erase(first, last);
}

/// A channel that is constant, or at rest for seven values in eight, does not show its range.
bool is_idle(const Statistics& x) {
  return x.deviation() <= 1e-4 * x.rms() || 8 * x.magnitudes * x.magnitudes < x.count * x.squares;
}

/// The greatest standard deviation. Offsets hide errors too, but they count only where they dwarf
/// the median channel, since the offsets of logits are their signal.
double widest_spread(std::vector<Statistics> quantities) {
  constexpr double kDwarfs = 16;
  std::erase_if(quantities, [](const Statistics& each) { return each.squares == 0; });
  if (quantities.empty()) return 0;
  std::ranges::sort(quantities, {}, &Statistics::rms);
  const double offset = quantities.back().rms() / kDwarfs;
  const double deviation = std::ranges::max(quantities, {}, &Statistics::deviation).deviation();
  const bool dwarfs = offset > quantities[(quantities.size() - 1) / 2].rms();
  return dwarfs ? std::max(deviation, offset) : deviation;
}

}  // namespace

void Statistics::add(double x) {
  add({1, x != 0 ? 1.0 : 0.0, x, std::abs(x), x * x, x >= 0 && x <= 1});
}

void Statistics::add(const Statistics& more) {
  count += more.count;
  nonzero += more.nonzero;
  sum += more.sum;
  magnitudes += more.magnitudes;
  squares += more.squares;
  are_shares = are_shares && more.are_shares;
}

double Statistics::rms() const { return count > 0 ? std::sqrt(squares / count) : 0; }

double Statistics::deviation() const {
  return count > 1 ? std::sqrt(std::max(squares - sum * sum / count, 0.0) / count) : 0;
}

double Statistics::signal_power() const {
  // The lower bound leaves room for rounding in values that do not vary at all.
  return std::clamp(10 * (squares - sum * sum / count), 1e-6 * squares, squares);
}

Tensor OutputChannels::at(const Shape& shape) const {
  const Shape& known = of_element.shape();
  if (shape == known) return of_element;
  if (kinds.size() == 1 || shape.size() != known.size() || of_element.count() == 0)
    return Tensor({DType::kInt32, shape});
  return numbered(shape, [&](int64_t i) {
    return of_element.data<int32_t>()[nearest_element(i, shape, known)];
  });
}

std::vector<int32_t> OutputGroups::of_elements(const Shape& shape) const {
  const Tensor channel_of = channels.at(shape);
  std::vector<int32_t> groups(channel_of.count());
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = of_channel[channel_of.data<int32_t>()[i]];
  return groups;
}

OutputObserver::OutputObserver(const Graph& graph, ValueId output)
    : channels_(ChannelTracer(graph).trace(output)), values_(channels_.kinds.size()) {}

void OutputObserver::add(const Tensor& output) {
  const Tensor channels = channels_.at(output.shape());
  const int32_t* channel_of = channels.data<int32_t>();
  for (int64_t i = 0; i < output.count(); ++i) {
    if (const double x = output.get(i); std::abs(x) < kMaskedValue) values_[channel_of[i]].add(x);
  }
}

OutputGroups OutputObserver::groups() const {
  // Probabilities are one quantity, the last, since those of rare classes are small in the same
  // unit. Each other channel is its own.
  const size_t probabilities = values_.size();
  std::vector<Statistics> quantities(probabilities + 1);
  std::vector<size_t> quantity_of(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    const Kind kind = channels_.kinds[i];
    quantity_of[i] = kind == Kind::kSquashed && values_[i].are_shares ? probabilities : i;
    quantities[quantity_of[i]].add(values_[i]);
  }

  const double widest = widest_spread(quantities);
  std::vector<size_t> judged;
  for (size_t i = 0; i < probabilities; ++i) {
    if (channels_.kinds[i] != Kind::kLabel && !is_idle(quantities[i])) judged.push_back(i);
  }
  drop_tail(judged, [&](size_t i) { return quantities[i].deviation(); });
  judged.push_back(probabilities);

  OutputGroups groups{.channels = channels_};
  std::map<int, int32_t> by_level;
  std::vector<int32_t> group_of(quantities.size(), -1);
  std::vector<double> counts;  // For each group.
  for (const size_t i : judged) {
    const Statistics& values = quantities[i];
    if (values.nonzero < 2 || values.deviation() <= kPrunedShare * widest) continue;
    // By chance, n values lie r times closer than usual about once in r^(n-1) channels. The zeros
    // that a ReLU leaves are no evidence.
    const double chance =
        std::pow(kOddsOfChance * static_cast<double>(values_.size()), 1 / (values.nonzero - 1));
    const double level = std::log(widest / (chance * values.deviation())) / std::log(kGroupWidth);
    if (level < 1) continue;
    const int32_t group = group_of[i] =
        by_level.try_emplace(i == probabilities ? 0 : static_cast<int>(level), by_level.size())
            .first->second;
    groups.powers.resize(by_level.size()), counts.resize(by_level.size());
    groups.powers[group] += values.signal_power();
    counts[group] += values.count;
  }
  for (size_t i = 0; i < counts.size(); ++i) groups.powers[i] /= counts[i];
  for (const size_t quantity : quantity_of) groups.of_channel.push_back(group_of[quantity]);
  return groups;
}

}  // namespace edgewise::quant
