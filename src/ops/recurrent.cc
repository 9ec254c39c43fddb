#include "ops/recurrent.h"

#include <cmath>

#include "base/interrupt.h"
#include "ops/index.h"

namespace edgewise {
namespace {

using namespace recurrent;

constexpr Cell kCells[] = {{"RNN", 1, 1, 1}, {"GRU", 3, 2, 2}, {"LSTM", 4, 2, 3}};

struct Keys {
  std::string_view op, alpha, beta;
};
constexpr Keys kActivationKeys[] = {
    {"f", "f_alpha", "f_beta"}, {"g", "g_alpha", "g_beta"}, {"h", "h_alpha", "h_beta"}};

/// One of a node's activations. Throws if it is unknown.
class Function {
 public:
  explicit Function(const Activation& f) : f_(f), primitive_(is_own(f.op) ? Activation{} : f) {}

  double operator()(double x) const {
    if (f_.op == "Affine") return f_.alpha * x + f_.beta;
    if (f_.op == "ScaledTanh") return f_.alpha * std::tanh(f_.beta * x);
    if (f_.op == "ThresholdedRelu") return x > f_.alpha ? x : 0;
    return primitive_(x);
  }

 private:
  static bool is_own(std::string_view op) {
    return op == "Affine" || op == "ScaledTanh" || op == "ThresholdedRelu";
  }

  Activation f_;
  ActivationFunction primitive_;
};

std::vector<TensorType> infer_recurrence(const Cell& cell, const Signature& s) {
  s.expect_inputs(kExtra, cell.op == "RNN" ? kExtra : kExtra + 1);
  s.expect_rank(kProjected, 3);
  s.expect_rank(kWeights, 3);
  const DType dtype = s.inputs[kProjected].dtype;
  require(is_float(dtype), "the input must be a float");
  const int64_t steps = s.inputs[kProjected].shape[0], batch = s.inputs[kProjected].shape[1];
  const int64_t hidden = s.inputs[kWeights].shape[2];
  s.expect_type(kProjected, {dtype, {steps, batch, cell.gates * hidden}});
  s.expect_type(kWeights, {dtype, {cell.gates, hidden, hidden}});
  s.expect_type(kInitial, {dtype, {batch, cell.parts * hidden}});
  s.expect_type(kLengths, {DType::kInt32, {batch}});
  if (s.inputs.size() > kExtra)
    s.expect_type(kExtra, {dtype, {(cell.op == "LSTM" ? 3 : 1) * hidden}});
  for (size_t i = 0; i < cell.activations; ++i) {
    require(static_cast<bool>(activation(s.attributes, i)), "an activation is missing");
    [[maybe_unused]] const Function known(activation(s.attributes, i));
  }
  require(s.attributes.real("clip", 0) >= 0, "clip must not be negative");
  return {{dtype, {steps, batch, cell.parts * hidden}}};
}

/// Consecutive elements of a tensor.
struct Run {
  double operator[](int64_t i) const { return tensor->get(first + i); }
  void set(int64_t i, double value) const { tensor->set(first + i, value); }
  Run from(int64_t i) const { return {tensor, first + i}; }

  const TensorRef* tensor;
  int64_t first;
};

class Recurrence {
 public:
  Recurrence(const Cell& cell, const Evaluation& e)
      : cell_(cell),
        e_(e),
        hidden_(e.inputs[kWeights].shape[2]),
        clip_(e.attributes.real("clip", HUGE_VAL)),
        f_(activation(e.attributes, 0)),
        g_(activation(e.attributes, std::min<size_t>(cell.activations - 1, 1))),
        h_(activation(e.attributes, cell.activations - 1)) {}

  void run() const {
    const TensorRef& y = e_.outputs[0];
    const int64_t steps = y.shape[0], batch = y.shape[1], width = y.shape[2];
    const bool reverse = e_.attributes.integer("reverse", 0) != 0;
    for (int64_t item = 0; item < batch; ++item) {
      const int64_t length = e_.inputs[kLengths].get_int(item);
      check_length(length, steps);
      Run before{&e_.inputs[kInitial], item * width};
      for (int64_t i = 0; i < steps; ++i) {
        stop_if_interrupted();
        const int64_t step = reverse ? steps - 1 - i : i, row = step * batch + item;
        const Run x{&e_.inputs[kProjected], row * cell_.gates * hidden_}, after{&y, row * width};
        if (step >= length) {
          copy_elements(y, after.first, *before.tensor, before.first, width);
        } else if (cell_.op == "LSTM") {
          lstm(x, before, after);
        } else if (cell_.op == "GRU") {
          gru(x, before, after);
        } else {
          for (int64_t j = 0; j < hidden_; ++j) after.set(j, gate(f_, sum(0, j, x, before)));
        }
        before = after;
      }
    }
  }

 private:
  bool has_extra() const { return e_.inputs.size() > kExtra; }
  double gate(const Function& f, double x) const { return f(std::clamp(x, -clip_, clip_)); }

  double product(int64_t gate, int64_t j, const Run& state) const {
    const Run weights{&e_.inputs[kWeights], (gate * hidden_ + j) * hidden_};
    double total = 0;
    for (int64_t k = 0; k < hidden_; ++k) total += weights[k] * state[k];
    return total;
  }
  double sum(int64_t gate, int64_t j, const Run& x, const Run& state) const {
    return x[gate * hidden_ + j] + product(gate, j, state);
  }

  void gru(const Run& x, const Run& before, const Run& after) const {
    const auto reset = [&](int64_t j) { return gate(f_, sum(1, j, x, before)); };
    for (int64_t j = 0; j < hidden_; ++j) after.set(hidden_ + j, reset(j) * before[j]);
    for (int64_t j = 0; j < hidden_; ++j) {
      const double remembered = has_extra()
                                    ? reset(j) * (product(2, j, before) + e_.inputs[kExtra].get(j))
                                    : product(2, j, after.from(hidden_));
      const double update = gate(f_, sum(0, j, x, before));
      const double candidate = gate(g_, x[2 * hidden_ + j] + remembered);
      after.set(j, (1 - update) * candidate + update * before[j]);
    }
  }

  void lstm(const Run& x, const Run& before, const Run& after) const {
    const bool coupled = e_.attributes.integer("input_forget", 0) != 0;
    for (int64_t j = 0; j < hidden_; ++j) {
      const auto peeping = [&](int64_t index, double cell) {
        const double peep = has_extra() ? e_.inputs[kExtra].get(index * hidden_ + j) * cell : 0;
        return gate(f_, sum(index, j, x, before) + peep);
      };
      const double old_cell = before[hidden_ + j], input = peeping(0, old_cell);
      const double forget = coupled ? 1 - input : peeping(2, old_cell);
      const double cell = forget * old_cell + input * gate(g_, sum(3, j, x, before));
      after.set(j, peeping(1, cell) * h_(cell));
      after.set(hidden_ + j, cell);
    }
  }

  const Cell& cell_;
  const Evaluation& e_;
  int64_t hidden_;
  double clip_;
  Function f_, g_, h_;
};

Op recurrence(const Cell& cell) {
  return {cell.op, AxisRule::kOther, [&](const Signature& s) { return infer_recurrence(cell, s); },
          [&](const Evaluation& e) { Recurrence(cell, e).run(); },
          [](const Signature& s) {
            return s.inputs[kProjected].count() * s.inputs[kWeights].shape[2];
          }};
}

}  // namespace

const Cell* Cell::find(std::string_view op) {
  const Cell* cell = std::ranges::find(kCells, op, &Cell::op);
  return cell == std::end(kCells) ? nullptr : cell;
}

Activation recurrent::activation(const Attributes& attributes, size_t i) {
  const Keys& keys = kActivationKeys[i];
  return {attributes.text(keys.op), attributes.real(keys.alpha), attributes.real(keys.beta)};
}

void recurrent::set_activation(Attributes& attributes, size_t i, const Activation& activation) {
  const Keys& keys = kActivationKeys[i];
  attributes.set(std::string(keys.op), std::string(activation.op));
  attributes.set(std::string(keys.alpha), activation.alpha);
  attributes.set(std::string(keys.beta), activation.beta);
}

void recurrent::check_length(int64_t length, int64_t steps) {
  require(length >= 0 && length <= steps, "sequence length {} is out of range for {} steps", length,
          steps);
}

std::span<const Op> recurrent_ops() {
  static const Op table[] = {recurrence(kCells[0]), recurrence(kCells[1]), recurrence(kCells[2])};
  return table;
}

}  // namespace edgewise
