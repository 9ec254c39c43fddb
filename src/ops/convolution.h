#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "ops/window.h"

namespace edgewise {

/// Linear, Conv and ConvTranspose are one contraction, with no, or some, spatial axes:
///
///     y = activation(sum(x * weights) + bias + residual)
///
///     x         [batch, groups * inputs, spatial...]
///     weights   [groups, outputs, inputs, taps...]
///     bias      [groups * outputs]
///     residual  like y, and optional
namespace weighted {

inline constexpr size_t kInput = 0;
inline constexpr size_t kWeights = 1;
inline constexpr size_t kBias = 2;
inline constexpr size_t kResidual = 3;

// The planner marks a Conv with these attributes.
/// No kernel may compute it through a transform, such as Winograd's.
inline constexpr const char* kDirect = "direct";
/// Equal pixels must give equal results, since a normalization would blow up any difference.
inline constexpr const char* kKeepsFlat = "keeps_flat";

inline bool is(std::string_view op) {
  return op == "Linear" || op == "Conv" || op == "ConvTranspose";
}

inline Window window(const Attributes& attributes, const Shape& weights) {
  return read_window(attributes, weights.from(3));
}

/// The pixel of x that `tap` reads for output position `at`, or -1 if there is none.
int64_t source_pixel(const Window& window, const Shape& x, const Dims& at, const Dims& tap,
                     bool transposed = false);

}  // namespace weighted

/// Attention is softmax(scale * queries * keys^T + mask) * values, for each item of a batch:
///
///     queries  [batch, m, depth]
///     keys     [batch, n, depth]
///     values   [batch, n, width]
///     mask     [batch, m, n], and optional
///
/// These attributes are optional:
///
///     fill        is the score wherever the mask is minus infinity
///     cutoff      where the mask is at most this, it is the score itself; not with "fill"
///     zero_nan    a softmax that would be NaN is zero
///     zero_blind  the softmax is zero for a query whose mask is minus infinity throughout
namespace attention {

inline constexpr size_t kQueries = 0;
inline constexpr size_t kKeys = 1;
inline constexpr size_t kValues = 2;
inline constexpr size_t kMask = 3;

/// What "fill" and "cutoff" have in common: a mask of at most `cutoff` is not added to the score,
/// but replaces it, after being raised to `fill`. So it hides a NaN too, as a Where does.
struct Hiding {
  static std::optional<Hiding> of(const Attributes& attributes);

  float cutoff;
  float fill;
};

}  // namespace attention

}  // namespace edgewise
