#pragma once

namespace edgewise::cpu {

/// F(M, 3) evaluates polynomials at 0, at plus and minus each of these, and at infinity, in that
/// order. Reciprocal pairs keep rounding errors lowest.
template <int M>
inline constexpr double kWinogradPoints[M / 2] = {1};
template <>
inline constexpr double kWinogradPoints<4>[2] = {0.70710678118654752, 1.4142135623730950};
template <>
inline constexpr double kWinogradPoints<6>[3] = {1, 2, 0.5};

/// The constants of F(M, 3), derived from its points p.
template <int M>
struct WinogradConstants {
  static constexpr int kPairs = M / 2;

  /// Row i < kPairs: the product of (z - p^2) over all points but the i-th, as coefficients of z,
  /// lowest first. Row kPairs leaves none out.
  float products[kPairs + 1][kPairs + 1] = {};
  /// powers[i][n] = p[i]^n.
  float powers[kPairs][M] = {};
  /// What turns three weights into their value at each of the M + 2 points.
  float weights[M + 2][3] = {};

  consteval WinogradConstants() {
    const auto& points = kWinogradPoints<M>;
    for (int i = 0; i <= kPairs; ++i) {
      const double p = i < kPairs ? points[i] : 0;
      double product[kPairs + 1] = {1};
      double at_p = i < kPairs ? 2 * p * p : 1;
      for (int j = 0; j < kPairs; ++j) {
        if (j == i) continue;
        const double square = points[j] * points[j];
        for (int n = kPairs; n >= 0; --n) {
          product[n] = (n > 0 ? product[n - 1] : 0) - square * product[n];
        }
        at_p *= p * p - square;
      }
      for (int n = 0; n <= kPairs; ++n) products[i][n] = static_cast<float>(product[n]);
      if (i == kPairs) {
        weights[0][0] = static_cast<float>(1 / at_p);
        break;
      }
      double power = 1;
      for (int n = 0; n <= M; ++n, power *= p) {
        if (n < M) powers[i][n] = static_cast<float>(power);
        if (n >= 3) continue;
        weights[2 * i + 1][n] = static_cast<float>(power / at_p);
        weights[2 * i + 2][n] = static_cast<float>((n == 1 ? -power : power) / at_p);
      }
    }
    weights[M + 1][2] = 1;
  }
};

template <int M>
inline constexpr WinogradConstants<M> kWinograd;

}  // namespace edgewise::cpu
