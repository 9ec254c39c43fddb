#include "backends/cpu/parts/half_weights.h"

namespace edgewise::cpu {
namespace {

/// A step along the depth has two inputs. So many columns have their weights for the first side by
/// side, and then those for the second.
int64_t adjacent_columns(const Variant& variant) {
  return variant.precision == DType::kFloat16 ? variant.lanes() : 1;
}

}  // namespace

Operand packed_in_words(const Variant& variant, Operand weights) {
  const Shape& w = weights.shape();
  const int64_t width = variant.tile_width(), run = adjacent_columns(variant);
  weights.packed_shape = {w[0] * ceil_div(w[1], width),
                          element_count(w.from(3)) * variant.words(w[2]), width / run, run};
  weights.layout = Layout::identity(element_count(*weights.packed_shape));
  return weights;
}

void pack_in_words(const Variant& variant, const Tensor& weights, std::byte* packed) {
  const Shape& w = weights.shape();
  const int64_t groups = w[0], outputs = w[1], inputs = w[2], taps = element_count(w.from(3));
  const int64_t width = variant.tile_width(), run = adjacent_columns(variant);
  const int64_t words = variant.words(inputs), panels = ceil_div(outputs, width);
  const int64_t step = 2 * width, panel = taps * words * step;
  auto* halves = reinterpret_cast<uint16_t*>(packed);
  std::fill_n(halves, groups * panels * panel, 0);
  const auto round = variant.precision == DType::kFloat16 ? float16_bits : bfloat16_bits;
  const Tensor dense = weights.dense();
  const float* next = dense.data<float>();
  for (int64_t filter = 0; filter < groups * outputs; ++filter) {
    const int64_t output = filter % outputs, column = output % width;
    uint16_t* start = halves + (filter / outputs * panels + output / width) * panel +
                      column / run * 2 * run + column % run;
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        start[(tap * words + input / 2) * step + input % 2 * run] = round(*next++);
      }
    }
  }
}

}  // namespace edgewise::cpu
