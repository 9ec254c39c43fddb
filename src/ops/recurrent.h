#pragma once

#include "ops/activation.h"

namespace edgewise {

/// The inputs of a Recurrent.
namespace recurrent {

/// [steps, batch, gates * hidden]: the inputs times their weights, with the biases.
inline constexpr size_t kProjected = 0;
/// [gates, hidden, hidden], for the hidden state. The gates are in ONNX's order.
inline constexpr size_t kWeights = 1;
inline constexpr size_t kInitial = 2;  ///< [batch, parts * hidden]
/// int32 [batch]. The steps from there on leave the state as it is.
inline constexpr size_t kLengths = 3;
/// Optional: LSTM's peepholes [3 * hidden], or GRU's candidate bias [hidden].
inline constexpr size_t kExtra = 4;

/// Throws unless `length` is from 0 to `steps`.
void check_length(int64_t length, int64_t steps);

}  // namespace recurrent

/// RNN, GRU and LSTM run ONNX's recurrence in one direction. They give the state after every step,
/// as [steps, batch, parts * hidden].
///
/// The first part of a state is the hidden state. The second is LSTM's cell, and for GRU the reset
/// gate times the hidden state before. A GRU with an extra input adds it to the candidate's matmul
/// and resets that sum, which ONNX calls linear_before_reset.
struct ops::Recurrent {
  OpKind kind = Op::kLSTM;
  /// ONNX's f, g and h, as far as it has them.
  std::array<Activation, 3> activations;
  bool reverse = false;
  /// LSTM's forget gate is 1 less its input gate.
  bool input_forget = false;
  /// Bounds what goes into each gate.
  std::optional<double> clip;

  int64_t gates() const { return kind == Op::kRNN ? 1 : kind == Op::kGRU ? 3 : 4; }
  int64_t parts() const { return kind == Op::kRNN ? 1 : 2; }
  size_t activation_count() const { return kind == Op::kRNN ? 1 : kind == Op::kGRU ? 2 : 3; }

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {{Reach::kWhole, 1}, {}, Region{1}, Region{1}}; }
  int64_t macs(Types inputs) const { return inputs[0].count() * inputs[1].shape[2]; }
};

}  // namespace edgewise
