// RNN, GRU and LSTM: for each direction, one Linear over all steps and one recurrence.
#include <cctype>
#include <cmath>

#include "frontend/spelling.h"
#include "ops/recurrent.h"

namespace edgewise::onnx {
namespace {

enum RecurrentInput : uint8_t {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kInitialHidden,
  kInitialCell,
  kPeepholes
};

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
std::vector<Activation> read_activations(const Site& s, const ops::Recurrent& cell, size_t count) {
  std::vector<Activation> list;
  const auto given = s.node.text_lists.find("activations");
  if (given == s.node.text_lists.end()) {
    while (list.size() < count) {
      list.push_back({cell.gates() > 1 && list.size() % cell.activation_count() == 0 ? Op::kSigmoid
                                                                                     : Op::kTanh});
    }
    return list;
  }
  require(given->second.size() >= count, "it needs {} activations", count);
  std::array<size_t, 2> used = {};
  const auto next = [&](size_t which, double fallback) {
    const std::string_view name = which == 0 ? "activation_alpha" : "activation_beta";
    if (!s.attributes().has(name)) return fallback;
    const Floats& values = s.attributes().floats(name);
    return used[which] < values.size() ? values[used[which]++] : fallback;
  };
  for (const std::string& name : given->second) {
    const auto* entry = std::ranges::find_if(kActivations, [&](const NamedActivation& each) {
      return std::ranges::equal(name, each.name, {}, [](uint8_t c) { return std::tolower(c); });
    });
    require(entry != std::end(kActivations), "activation '{}' is unknown", name);
    Activation& f = list.emplace_back(entry->defaults);
    if (entry->parameters > 0) f.alpha = next(0, f.alpha);
    if (entry->parameters > 1) f.beta = next(1, f.beta);
  }
  return list;
}

class Layer {
 public:
  Layer(const Site& s, OpKind kind)
      : s_(s),
        b_(s.b),
        cell_{kind},
        direction_(s.attributes().text("direction", "forward")),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        activations_(read_activations(s, cell_, directions_ * cell_.activation_count())) {
    require(directions_ == 2 || direction_ == "forward" || direction_ == "reverse",
            "direction '{}' is unknown", direction_);
    for (const RecurrentInput input : {kX, kR}) expect_rank(s, input, 3);
    x_ = batch_second(s.input(kX));
    steps_ = b_.shape(x_)[0];
    batch_ = b_.shape(x_)[1];
    hidden_ = s.shape(kR)[2];
    expect_stated(s, "hidden_size", hidden_);
    expect_shape(s, kW, {directions_, cell_.gates() * hidden_, b_.shape(x_)[2]});
    expect_shape(s, kR, {directions_, cell_.gates() * hidden_, hidden_});
    expect_shape(s, kBias, {directions_, 2 * cell_.gates() * hidden_});
    expect_shape(s, kLengths, {batch_});
    expect_shape(s, kPeepholes, {directions_, 3 * hidden_});
    const Shape state = s.flag("layout") ? Shape{batch_, directions_, hidden_}
                                         : Shape{directions_, batch_, hidden_};
    for (const RecurrentInput input : {kInitialHidden, kInitialCell}) expect_shape(s, input, state);
  }

  Outputs lower() const {
    std::vector<ValueId> sequences, last_states;
    for (int64_t d = 0; d < directions_; ++d) {
      const ValueId initial = initial_state(d), states = recur(d, initial);
      sequences.push_back(with_new_axis(b_, b_.slice(states, 2, 0, hidden_), 1));
      last_states.push_back(steps_ == 0 ? with_new_axis(b_, initial, 0)
                                        : b_.slice(states, 0, is_reverse(d) ? 0 : steps_ - 1, 1));
    }
    ValueId y = b_.concat(sequences, 1);
    if (s_.has(kLengths)) {
      const ValueId lengths = along(b_, b_.cast(s_.input(kLengths), DType::kInt64), 2, 4);
      y = where_else(b_, b_.elementwise(Op::kLess, {counting(b_, steps_, 0, 4), lengths}), y, 0);
    }
    const ValueId last = batch_second(b_.concat(last_states, 0));
    Outputs outputs = {s_.flag("layout") ? b_.transpose(y, {2, 0, 1, 3}) : y,
                       b_.slice(last, 2, 0, hidden_)};
    if (cell_.kind == Op::kLSTM) outputs.push_back(b_.slice(last, 2, hidden_, hidden_));
    return outputs;
  }

 private:
  bool is_reverse(int64_t d) const { return d == 1 || direction_ == "reverse"; }

  /// Converts between the node's layout and the default one.
  ValueId batch_second(ValueId x) const {
    return s_.flag("layout") ? b_.transpose(x, {1, 0, 2}) : x;
  }

  ValueId zeros(const Shape& shape) const { return b_.filled({s_.dtype(kX), shape}, 0); }

  ValueId initial_state(int64_t d) const {
    std::vector<ValueId> parts(cell_.parts(), zeros({batch_, hidden_}));
    for (size_t i = 0; i < parts.size(); ++i) {
      const size_t input = kInitialHidden + i;
      if (s_.has(input)) parts[i] = pick(b_, batch_second(s_.input(input)), 0, d);
    }
    return b_.concat(parts, 1);
  }

  ValueId recur(int64_t d, ValueId initial) const {
    const int64_t width = cell_.gates() * hidden_;
    const ValueId biases = s_.has(kBias) ? pick(b_, s_.input(kBias), 0, d) : zeros({2 * width});
    ValueId hidden_bias = b_.slice(biases, 0, width, width);
    std::optional<ValueId> extra;
    if (s_.has(kPeepholes)) extra = pick(b_, s_.input(kPeepholes), 0, d);
    if (cell_.kind == Op::kGRU && s_.flag("linear_before_reset")) {
      extra = b_.slice(hidden_bias, 0, 2 * hidden_, hidden_);
      hidden_bias = fit_axis(b_, b_.slice(hidden_bias, 0, 0, 2 * hidden_), 0, width);
    }
    const ValueId projected =
        b_.add(Op::kLinear,
               {b_.reshape(x_, {steps_ * batch_, b_.shape(x_)[2]}), b_.slice(s_.input(kW), 0, d, 1),
                b_.add(Op::kAdd, {b_.slice(biases, 0, 0, width), hidden_bias})});

    std::vector<ValueId> inputs = {
        b_.reshape(projected, {steps_, batch_, width}),
        b_.reshape(pick(b_, s_.input(kR), 0, d), {cell_.gates(), hidden_, hidden_}), initial,
        s_.has(kLengths) ? b_.cast(s_.input(kLengths), DType::kInt32)
                         : b_.filled({DType::kInt32, {batch_}}, static_cast<double>(steps_))};
    if (extra) inputs.push_back(*extra);
    ops::Recurrent cell = cell_;
    cell.reverse = is_reverse(d);
    cell.input_forget = s_.flag("input_forget");
    if (s_.attributes().has("clip")) cell.clip = s_.attributes().real("clip");
    const size_t count = cell.activation_count();
    std::ranges::copy(std::span(activations_).subspan(d * count, count), cell.activations.begin());
    return b_.add(cell, inputs);
  }

  const Site& s_;
  Builder& b_;
  ops::Recurrent cell_;
  std::string_view direction_;
  int64_t directions_;
  std::vector<Activation> activations_;
  ValueId x_;
  int64_t steps_, batch_, hidden_;
};

template <OpKind kKind>
Outputs lower_layer(const Site& s) {
  return Layer(s, kKind).lower();
}

}  // namespace

std::span<const Lowering> recurrent_lowerings() {
  static const Lowering table[] = {{"GRU", lower_layer<Op::kGRU>},
                                   {"LSTM", lower_layer<Op::kLSTM>},
                                   {"RNN", lower_layer<Op::kRNN>}};
  return table;
}

}  // namespace edgewise::onnx
