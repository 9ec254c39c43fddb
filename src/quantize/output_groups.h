// Finds the parts of an output whose errors its larger values would hide, such as scores beside
// coordinates in pixels.
#pragma once

#include "graph/graph.h"

namespace edgewise::quant {

/// Exact values this large are a mask's, and count for no error.
inline constexpr double kMaskedValue = 1e30;

/// The sums that describe some values.
struct Statistics {
  void add(double x);
  void add(const Statistics& more);
  double rms() const;
  double deviation() const;
  /// The sum of squares, except that a constant offset is signal only up to about three standard
  /// deviations, so that it hides no loss of what varies.
  double signal_power() const;

  double count = 0;
  double nonzero = 0;
  double sum = 0;
  double magnitudes = 0;
  double squares = 0;
  bool are_shares = true;  ///< All are between 0 and 1.
};

/// Sorts a tensor's elements into channels, each of which holds one quantity in one unit: what one
/// filter of a last layer gives, wherever reshapes and concatenations have put it.
struct OutputChannels {
  enum class Kind : uint8_t {
    kNumber,
    kSquashed,  ///< It has been through a Sigmoid, a Softmax or the like.
    kLabel,     ///< It has been an integer or a truth value.
  };

  /// `of_element` for the same tensor at other sizes.
  Tensor at(const Shape& shape) const;

  std::vector<Kind> kinds;  ///< For each channel. Some may have no element.
  Tensor of_element;        ///< Dense int32, with the tensor's shape.
};

/// Each group has channels that vary about as much as each other, and far less than the output as a
/// whole. Most outputs have none.
struct OutputGroups {
  /// For each element of an output of any shape, its group, or -1.
  std::vector<int32_t> of_elements(const Shape& shape) const;

  /// For each group, the signal_power() of an average element.
  std::vector<double> powers;
  std::vector<int32_t> of_channel;
  OutputChannels channels;
};

/// Watches one output of the float model over some samples.
class OutputObserver {
 public:
  OutputObserver(const Graph& graph, ValueId output);

  void add(const Tensor& output);
  OutputGroups groups() const;

 private:
  OutputChannels channels_;
  std::vector<Statistics> values_;  ///< For each channel.
};

}  // namespace edgewise::quant
