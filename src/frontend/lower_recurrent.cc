// RNN, GRU and LSTM: for each direction, one Linear over all steps and one recurrence.
#include <cctype>

#include "frontend/common.h"
#include "ops/recurrent.h"

namespace edgewise::onnx {
namespace {

enum RecurrentInput : uint8_t { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

struct NamedActivation {
  std::string_view name;
  /// How many of alpha and beta it takes from the node's lists.
  int parameters;
  Activation defaults;
};

constexpr NamedActivation kActivations[] = {
    {"affine", 2, {Op::kAffine, 1, 0}},
    {"elu", 1, {Op::kElu, 1, 1}},
    {"hardsigmoid", 2, {Op::kHardSigmoid, 0.2, 0.5}},
    {"leakyrelu", 1, {Op::kLeakyRelu, 0.01}},
    {"relu", 0, {Op::kClip, 0, HUGE_VAL}},
    {"scaledtanh", 2, {Op::kScaledTanh, 1, 1}},
    {"sigmoid", 0, {Op::kSigmoid}},
    {"softplus", 0, {Op::kSoftplus}},
    {"softsign", 0, {Op::kSoftsign}},
    {"tanh", 0, {Op::kTanh}},
    {"thresholdedrelu", 1, {Op::kThresholdedRelu, 1}},
};

/// Those of all directions, one after the other.
std::vector<Activation> read_activations(const Context& c, const ops::Recurrent& cell,
                                         size_t count) {
  std::vector<Activation> list;
  const auto given = c.node.text_lists.find("activations");
  if (given == c.node.text_lists.end()) {
    while (list.size() < count) {
      list.push_back({cell.gates() > 1 && list.size() % cell.activation_count() == 0 ? Op::kSigmoid
                                                                                     : Op::kTanh});
    }
    return list;
  }
  require<InvalidModelError>(given->second.size() >= count, "it needs {} activations", count);
  std::array<size_t, 2> used = {};
  const auto next = [&](size_t which, double fallback) {
    const std::string_view name = which == 0 ? "activation_alpha" : "activation_beta";
    if (!c.attributes().has(name)) return fallback;
    const Floats& values = c.attributes().floats(name);
    return used[which] < values.size() ? values[used[which]++] : fallback;
  };
  for (const std::string& name : given->second) {
    const auto* entry = std::ranges::find_if(kActivations, [&](const NamedActivation& each) {
      return std::ranges::equal(name, each.name, {}, [](uint8_t c) { return std::tolower(c); });
    });
    require<InvalidModelError>(entry != std::end(kActivations), "activation '{}' is unknown", name);
    Activation& f = list.emplace_back(entry->defaults);
    if (entry->parameters > 0) f.alpha = next(0, f.alpha);
    if (entry->parameters > 1) f.beta = next(1, f.beta);
  }
  return list;
}

/// The states of direction `d` after every step, for x of shape [steps, batch, inputs].
ValueId recur(const Context& c, const ops::Recurrent& cell, int64_t d, ValueId x, ValueId initial) {
  Builder& b = c.b;
  const Size steps = b.shape(x)[0], batch = b.shape(x)[1];
  const int64_t hidden = c.shape(kR)[2], width = cell.gates() * hidden;
  const ValueId biases =
      c.has(kBias) ? pick(b, c.input(kBias), 0, d) : b.filled({c.dtype(kX), {2 * width}}, 0);
  ValueId hidden_bias = b.slice(biases, 0, width, width);
  std::optional<ValueId> extra;
  if (c.has(kPeepholes)) extra = pick(b, c.input(kPeepholes), 0, d);
  if (c.flag("linear_before_reset")) {
    extra = b.slice(hidden_bias, 0, 2 * hidden, hidden);
    hidden_bias = fit_axis(b, b.slice(hidden_bias, 0, 0, 2 * hidden), 0, width);
  }
  const ValueId projected = b.add(
      Op::kLinear, {b.reshape(x, {steps * batch, b.shape(x)[2]}), b.slice(c.input(kW), 0, d, 1),
                    b.add(Op::kAdd, {b.slice(biases, 0, 0, width), hidden_bias})});
  std::vector<ValueId> inputs = {
      b.reshape(projected, {steps, batch, width}),
      b.reshape(pick(b, c.input(kR), 0, d), {cell.gates(), hidden, hidden}), initial,
      c.has(kLengths) ? b.cast(c.input(kLengths), DType::kInt32)
                      : b.broadcast(scalar_of(b, steps, DType::kInt32), {batch})};
  if (extra) inputs.push_back(*extra);
  return b.add(cell, inputs);
}

Outputs lower_recurrent(const Context& c, OpKind kind) {
  Builder& b = c.b;
  ops::Recurrent cell{.kind = kind, .input_forget = c.flag("input_forget")};
  if (c.attributes().has("clip")) cell.clip = c.attributes().real("clip");
  const auto direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const size_t functions = cell.activation_count();
  const std::vector<Activation> activations = read_activations(c, cell, directions * functions);

  // This converts between the node's layout and the default one.
  const bool batch_first = c.flag("layout");
  const auto swapped = [&](ValueId x) { return batch_first ? b.transpose(x, {1, 0, 2}) : x; };
  for (const RecurrentInput input : {kX, kR}) c.expect_rank(input, 3);
  const ValueId x = swapped(c.input(kX));
  const Size steps = b.shape(x)[0], batch = b.shape(x)[1], hidden = c.shape(kR)[2];
  c.expect_stated("hidden_size", hidden);
  c.expect_shape(kW, {directions, cell.gates() * hidden, b.shape(x)[2]});
  c.expect_shape(kR, {directions, cell.gates() * hidden, hidden});
  c.expect_shape(kBias, {directions, 2 * cell.gates() * hidden});
  c.expect_shape(kLengths, {batch});
  c.expect_shape(kPeepholes, {directions, 3 * hidden});
  const Shape state =
      batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  for (const RecurrentInput input : {kInitialH, kInitialC}) c.expect_shape(input, state);

  std::vector<ValueId> sequences, last_states;
  for (int64_t d = 0; d < directions; ++d) {
    cell.reverse = d == 1 || direction == "reverse";
    std::copy_n(&activations[d * functions], functions, cell.activations.begin());
    std::vector<ValueId> parts(cell.parts(), b.filled({c.dtype(kX), {batch, hidden}}, 0));
    for (size_t i = 0; i < parts.size(); ++i) {
      if (c.has(kInitialH + i)) parts[i] = pick(b, swapped(c.input(kInitialH + i)), 0, d);
    }
    const ValueId initial = b.concat(parts, 1), states = recur(c, cell, d, x, initial);
    sequences.push_back(with_new_axis(b, b.slice(states, 2, 0, hidden), 1));
    last_states.push_back(steps == 0 ? with_new_axis(b, initial, 0)
                                     : b.slice(states, 0, cell.reverse ? Size(0) : steps - 1, 1));
  }
  ValueId y = b.concat(sequences, 1);
  if (c.has(kLengths)) {
    const ValueId lengths = along(b, b.cast(c.input(kLengths), DType::kInt64), 2, 4);
    y = where_else(b, b.elementwise(Op::kLess, {counting(b, steps, 0, 4), lengths}), y, 0);
  }
  const ValueId last = swapped(b.concat(last_states, 0));
  Outputs outputs = {batch_first ? b.transpose(y, {2, 0, 1, 3}) : y, b.slice(last, 2, 0, hidden)};
  if (kind == Op::kLSTM) outputs.push_back(b.slice(last, 2, hidden, hidden));
  return outputs;
}

/// ONNX Runtime's LSTM with 8-bit weights, which are [directions, inputs, gates * hidden]. They are
/// turned into floats, and the states are not rounded to 8 bits as they are there.
Outputs lower_quantized_lstm(const Context& c) {
  constexpr size_t kFirstScale = 8;
  Builder& b = c.b;
  Operands inputs(c.inputs.begin(), c.inputs.begin() + std::min(c.inputs.size(), kFirstScale));
  for (const RecurrentInput i : {kW, kR}) {
    c.expect_rank(i, 3);
    const auto parameter = [&](size_t offset) {
      const size_t index = kFirstScale + 2 * (i - kW) + offset;
      c.expect_rank(index, 1, 2);
      const Size columns = c.rank(index) == 2 ? c.shape(index)[1] : Size(1);
      return b.reshape(b.cast(c.input(index), DType::kFloat32), {c.shape(index)[0], 1, columns});
    };
    const ValueId centred =
        b.elementwise(Op::kSub, {b.cast(c.input(i), DType::kFloat32), parameter(1)});
    inputs[i] = b.transpose(b.elementwise(Op::kMul, {centred, parameter(0)}), {0, 2, 1});
  }
  return lower_recurrent({b, c.node, c.opset, inputs}, Op::kLSTM);
}

}  // namespace

Lowerings recurrent_lowerings() {
  return {
      {"GRU", Lower(lower_recurrent, Op::kGRU), 6,
       "activation_alpha activation_beta activations:texts clip direction hidden_size layout "
       "linear_before_reset"},
      {"LSTM", Lower(lower_recurrent, Op::kLSTM), 8,
       "activation_alpha activation_beta activations:texts clip direction hidden_size input_forget "
       "layout"},
      {"RNN", Lower(lower_recurrent, Op::kRNN), 6,
       "activation_alpha activation_beta activations:texts clip direction hidden_size layout"},
      {"com.microsoft.DynamicQuantizeLSTM", lower_quantized_lstm, 12,
       "activation_alpha activation_beta activations:texts clip direction hidden_size "
       "input_forget"},
  };
}

}  // namespace edgewise::onnx
