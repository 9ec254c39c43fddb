// Fourier transforms as matmuls, and the tables that go with them.
#include <numbers>
#include <numeric>

#include "frontend/common.h"

namespace edgewise::onnx {
namespace {

/// A transform of `length` points, of which the first `bins` are wanted.
struct Fourier {
  /// The cosine and sine of `turns` / `length` of a circle, in the transform's direction. Zeros
  /// are exact.
  std::array<double, 2> root(int64_t turns) const {
    const double angle =
        2 * std::numbers::pi * static_cast<double>(turns % length) / static_cast<double>(length);
    const auto exact = [](double v) { return std::abs(v) < 1e-15 ? 0 : v; };
    return {exact(std::cos(angle)), exact(inverse ? std::sin(angle) : -std::sin(angle))};
  }

  int64_t length;
  int64_t bins;
  bool inverse;
};

// These take [rows, length, 1 or 2], which is real or complex, and give [rows, bins, 2].

ValueId transform_densely(Builder& b, ValueId x, const Fourier& f) {
  const Size rows = b.shape(x)[0];
  const int64_t parts = b.shape(x)[2], depth = f.length * parts;
  const Tensor matrix = new_table({b.dtype(x), {1, 2 * f.bins, depth}});
  const TensorRef table = matrix.ref();
  for (int64_t bin = 0; bin < f.bins; ++bin) {
    for (int64_t j = 0; j < f.length; ++j) {
      const auto [cos, sin] = f.root(bin * j);
      const int64_t real = 2 * bin * depth + j * parts, imaginary = real + depth;
      table.set(real, cos);
      table.set(imaginary, sin);
      if (parts == 1) continue;
      table.set(real + 1, -sin);
      table.set(imaginary + 1, cos);
    }
  }
  const ValueId y = b.add(Op::kLinear, {b.reshape(x, {rows, depth}), b.constant(matrix),
                                        b.filled({b.dtype(x), {2 * f.bins}}, 0)});
  return b.reshape(y, {rows, f.bins, 2});
}

/// Multiplies element (j, k) of [rows, inner, outer, 2] by root j * k.
ValueId twiddle(Builder& b, ValueId x, const Fourier& f) {
  const TensorType type{b.dtype(x), Shape(b.shape(x).from(1))};
  const auto root = [&](int64_t i) {
    return f.root(i / 2 / type.shape[1] * (i / 2 % type.shape[1]));
  };
  const ValueId cosines = tabulate(b, type, [&](int64_t i) { return root(i)[0]; });
  const ValueId sines = tabulate(b, type, [&](int64_t i) { return root(i)[1] * (i % 2 * 2 - 1); });
  return b.add(Op::kAdd, {b.elementwise(Op::kMul, {x, cosines}),
                          b.elementwise(Op::kMul, {reversed(b, x, 3), sines})});
}

/// A long transform is two rounds of shorter ones (Cooley and Tukey).
ValueId transform(Builder& b, ValueId x, const Fourier& f) {
  constexpr int64_t kLongestDense = 512;
  auto outer = static_cast<int64_t>(std::sqrt(f.length));
  while (f.length % outer != 0) --outer;
  if (f.length <= kLongestDense || outer == 1) return transform_densely(b, x, f);

  const Size rows = b.shape(x)[0];
  const int64_t inner = f.length / outer;
  const auto along_columns = [&](ValueId matrices) {
    const Shape& shape = b.shape(matrices);
    const ValueId columns =
        b.reshape(b.transpose(matrices, {0, 2, 1, 3}), {rows * shape[2], shape[1], shape[3]});
    return b.reshape(transform(b, columns, {shape[1], shape[1], f.inverse}),
                     {rows, shape[2], shape[1], 2});
  };
  x = along_columns(b.reshape(x, {rows, outer, inner, b.shape(x)[2]}));
  x = along_columns(twiddle(b, x, f));
  return b.slice(b.reshape(b.transpose(x, {0, 2, 1, 3}), {rows, f.length, 2}), 1, 0, f.bins);
}

void check_length(int64_t length) {
  require(length > 0, "length {} is out of range", length);
  require<UnsupportedError>(length <= 1 << 24, "length {} is out of range", length);
}

void check_signal(const Context& c) {
  require(c.rank(0) >= 2 && (c.shape(0).back() == 1 || c.shape(0).back() == 2),
          "the last dimension must be 1 for a real signal, or 2 for a complex one");
}

/// The whole spectrum of a real signal, from its lower half.
ValueId mirror_spectrum(Builder& b, ValueId x, int64_t length) {
  x = fit_axis(b, fit_axis(b, x, 1, length / 2 + 1), 2, 2);
  const ValueId conjugate = b.cast(b.constant(Tensor::of_ints({2}, Ints{1, -1})), b.dtype(x));
  const int64_t mirrored = (length - 1) / 2;
  return b.concat({x, b.elementwise(Op::kMul, {b.slice(x, 1, mirrored, mirrored, -1), conjugate})},
                  1);
}

ValueId lower_dft(const Context& c) {
  Builder& b = c.b;
  check_signal(c);
  const size_t rank = c.rank(0);
  const size_t axis =
      c.opset < 20 ? c.axis(1) : checked_axis(c.has(2) ? c.known_integer(2) : -2, rank);
  require(axis < rank - 1, "the last axis cannot be transformed");
  const bool inverse = c.flag("inverse"), one_sided = c.flag("onesided");
  const bool gives_real = inverse && one_sided;
  const Size size = c.shape(0)[axis];
  const int64_t length = c.has(1) ? c.size(1) : gives_real ? 2 * (size - 1) : size;
  check_length(length);

  Dims order = all_axes(rank);
  order.erase(axis);
  order.insert(rank - 2, static_cast<int64_t>(axis));
  Shape shape = permuted(c.shape(0), order);
  ValueId x = b.reshape(b.transpose(c.input(0), order),
                        {element_count(shape.before(rank - 2)), size, shape.back()});
  x = gives_real ? mirror_spectrum(b, x, length) : fit_axis(b, x, 1, length);
  shape[rank - 2] = one_sided && !inverse ? length / 2 + 1 : length;
  shape.back() = gives_real ? 1 : 2;
  x = b.slice(transform(b, x, {length, shape[rank - 2], inverse}), 2, 0, shape.back());
  if (inverse) x = b.with_scalar(Op::kDiv, x, static_cast<double>(length));
  return b.transpose(b.reshape(x, shape), inverse_permutation(order));
}

ValueId lower_stft(const Context& c) {
  Builder& b = c.b;
  const ValueId signal = c.rank(0) == 2 ? with_new_axis(b, c.input(0), 2) : c.input(0);
  c.expect_rank(0, 2, 3);
  if (c.rank(0) == 3) check_signal(c);
  const Size batch = c.shape(0)[0], samples = c.shape(0)[1], parts = b.shape(signal)[2];
  const int64_t step = c.known_integer(1);
  const int64_t length = c.has(3) ? c.size(3) : c.has(2) ? element_count(c.shape(2)) : samples;
  check_length(length);
  check_length(step);
  require(length <= samples, "a frame of {} does not fit a signal of {}", length, samples);
  c.expect_shape(2, {length});

  // Frames are gathered in the longest pieces that they have in common.
  const Size frames = (samples - length) / step + 1;
  const int64_t piece = std::gcd(step, length);
  const ValueId starts =
      b.elementwise(Op::kMul, {counting(b, frames, 0, 2), scalar_of(b, step / piece)});
  const ValueId pieces = b.elementwise(Op::kAdd, {starts, counting(b, length / piece, 1, 2)});
  ValueId x = b.reshape(b.slice(signal, 1, 0, samples / piece * piece),
                        {batch, samples / piece, piece * parts});
  x = b.reshape(gather(b, x, pieces, 1), {batch * frames, length, parts});
  if (c.has(2)) x = b.elementwise(Op::kMul, {x, along(b, c.input(2), 0, 2)});
  const int64_t bins = c.flag("onesided", true) ? length / 2 + 1 : length;
  return b.reshape(transform(b, x, {length, bins, false}), {batch, frames, bins, 2});
}

DType output_type(const Context& c) { return c.type_attribute("output_datatype", DType::kFloat32); }

/// A window that is a sum of cosines.
ValueId lower_window(const Context& c, double a0, double a1, double a2) {
  const int64_t size = c.known_integer(0);
  const auto period = static_cast<double>(c.flag("periodic", true) ? size : size - 1);
  return tabulate(c.b, {output_type(c), {size}}, [&](double i) {
    const double angle = 2 * std::numbers::pi * i / period;
    return a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
  });
}

ValueId lower_mel_matrix(const Context& c) {
  const int64_t bands = c.known_integer(0), length = c.known_integer(1), bins = length / 2 + 1;
  check_length(length);
  const Tensor weights = new_table({output_type(c), {bins, bands}});
  const auto mel = [&](size_t i) { return 2595 * std::log10(1 + c.known_real(i) / 700); };
  const double lowest = mel(3), spacing = (mel(4) - lowest) / static_cast<double>(bands + 2);
  require(spacing >= 0, "the lower edge is above the upper one");
  const double rate = c.known_real(2);
  const auto bin_at = [&](int64_t edge) {
    const double hertz =
        700 * (std::pow(10, (lowest + static_cast<double>(edge) * spacing) / 2595) - 1);
    const double bin = std::floor(static_cast<double>(length + 1) * hertz / rate);
    require(bin >= 0 && bin < static_cast<double>(bins), "{} Hz is outside the spectrum", hertz);
    return static_cast<int64_t>(bin);
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = bin_at(band + 1);
    weights.ref().set(peak * bands + band, 1);
    for (const int64_t foot : {bin_at(band), bin_at(band + 2)}) {
      for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
        weights.ref().set(bin * bands + band,
                          static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
      }
    }
  }
  return c.b.constant(weights);
}

}  // namespace

Lowerings signal_lowerings() {
  return {
      {"BlackmanWindow", Lower(lower_window, 0.42, 0.5, 0.08), 1, "output_datatype periodic"},
      {"DFT", lower_dft, 2, "axis inverse onesided"},
      {"DFT", lower_dft, 3, "inverse onesided", 20},
      // Opset 29 changes its meaning.
      {"HammingWindow", Lower(lower_window, 25.0 / 46, 21.0 / 46, 0), 1, "output_datatype periodic",
       0, 28},
      {"HannWindow", Lower(lower_window, 0.5, 0.5, 0), 1, "output_datatype periodic"},
      {"MelWeightMatrix", lower_mel_matrix, 5, "output_datatype"},
      {"STFT", lower_stft, 4, "onesided"},
  };
}

}  // namespace edgewise::onnx
