#include "ops/recurrent.h"

#include "base/interrupt.h"
#include "ops/elements.h"

namespace edgewise {

using namespace recurrent;

namespace {

using ops::Recurrent;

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
  Recurrence(const Recurrent& cell, const Evaluation& e) : cell_(cell), e_(e) {}

  void run() const {
    const TensorRef& y = e_.outputs[0];
    const int64_t steps = y.shape[0], batch = y.shape[1], width = y.shape[2];
    for (int64_t item = 0; item < batch; ++item) {
      const int64_t length = e_.inputs[kLengths].get_int(item);
      check_length(length, steps);
      Run before{&e_.inputs[kInitial], item * width};
      for (int64_t i = 0; i < steps; ++i) {
        stop_if_interrupted();
        const int64_t step = cell_.reverse ? steps - 1 - i : i, row = step * batch + item;
        const Run x{&e_.inputs[kProjected], row * cell_.gates() * hidden_}, after{&y, row * width};
        if (step >= length) {
          copy_elements(y, after.first, *before.tensor, before.first, width);
        } else if (cell_.kind == Op::kLSTM) {
          lstm(x, before, after);
        } else if (cell_.kind == Op::kGRU) {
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
  double gate(const Activation& f, double x) const { return f(std::clamp(x, -clip_, clip_)); }

  double dot(int64_t gate, int64_t j, const Run& state) const {
    const Run weights{&e_.inputs[kWeights], (gate * hidden_ + j) * hidden_};
    double total = 0;
    for (int64_t k = 0; k < hidden_; ++k) total += weights[k] * state[k];
    return total;
  }
  double sum(int64_t gate, int64_t j, const Run& x, const Run& state) const {
    return x[gate * hidden_ + j] + dot(gate, j, state);
  }

  void gru(const Run& x, const Run& before, const Run& after) const {
    const auto reset = [&](int64_t j) { return gate(f_, sum(1, j, x, before)); };
    for (int64_t j = 0; j < hidden_; ++j) after.set(hidden_ + j, reset(j) * before[j]);
    for (int64_t j = 0; j < hidden_; ++j) {
      const double remembered = has_extra()
                                    ? reset(j) * (dot(2, j, before) + e_.inputs[kExtra].get(j))
                                    : dot(2, j, after.from(hidden_));
      const double update = gate(f_, sum(0, j, x, before));
      const double candidate = gate(g_, x[2 * hidden_ + j] + remembered);
      after.set(j, (1 - update) * candidate + update * before[j]);
    }
  }

  void lstm(const Run& x, const Run& before, const Run& after) const {
    for (int64_t j = 0; j < hidden_; ++j) {
      const auto peeping = [&](int64_t index, double cell) {
        const double peep = has_extra() ? e_.inputs[kExtra].get(index * hidden_ + j) * cell : 0;
        return gate(f_, sum(index, j, x, before) + peep);
      };
      const double old_cell = before[hidden_ + j], input = peeping(0, old_cell);
      const double forget = cell_.input_forget ? 1 - input : peeping(2, old_cell);
      const double cell = forget * old_cell + input * gate(g_, sum(3, j, x, before));
      after.set(j, peeping(1, cell) * h_(cell));
      after.set(hidden_ + j, cell);
    }
  }

  const Recurrent& cell_;
  const Evaluation& e_;
  int64_t hidden_ = e_.inputs[kWeights].shape[2];
  double clip_ = cell_.clip.value_or(HUGE_VAL);
  Activation f_ = cell_.activations[0], g_ = cell_.activations[1], h_ = cell_.activations[2];
};

}  // namespace

void Recurrent::fields(Fields f) {
  for (size_t i = 0; i < activation_count(); ++i) {
    const std::string name(1, "fgh"[i]);
    activations[i].fused_fields(f, name, name + '_');
  }
  f("reverse", reverse), f("input_forget", input_forget), f.optional("clip", clip);
}

TensorTypes Recurrent::infer(const Signature& s) const {
  s.expect_inputs(kExtra, kind == Op::kRNN ? kExtra : kExtra + 1);
  s.expect_rank(kProjected, 3);
  s.expect_rank(kWeights, 3);
  const DType dtype = s.inputs[kProjected].dtype;
  require(is_float(dtype), "the input must be a float");
  const Size steps = s.inputs[kProjected].shape[0], batch = s.inputs[kProjected].shape[1];
  const int64_t hidden = s.inputs[kWeights].shape[2];
  s.expect_type(kProjected, {dtype, {steps, batch, gates() * hidden}});
  s.expect_type(kWeights, {dtype, {gates(), hidden, hidden}});
  s.expect_type(kInitial, {dtype, {batch, parts() * hidden}});
  s.expect_type(kLengths, {DType::kInt32, {batch}});
  if (s.inputs.size() > kExtra)
    s.expect_type(kExtra, {dtype, {(kind == Op::kLSTM ? 3 : 1) * hidden}});
  for (size_t i = 0; i < activation_count(); ++i) {
    require(static_cast<bool>(activations[i]), "an activation is missing");
  }
  require(clip.value_or(0) >= 0, "clip must not be negative");
  return {{dtype, {steps, batch, parts() * hidden}}};
}

void Recurrent::evaluate(const Evaluation& e) const { Recurrence(*this, e).run(); }

void recurrent::check_length(int64_t length, int64_t steps) {
  require(length >= 0 && length <= steps, "sequence length {} is out of range for {} steps", length,
          steps);
}

}  // namespace edgewise
