#include "ops/convolution.h"

#include "base/interrupt.h"

namespace edgewise {

using namespace weighted;

void ops::Convolution::fields(Fields f) {
  geometry.fields(f);
  activation.fused_fields(f);
  f.optional("direct", direct);
  f.optional("keeps_flat", keeps_flat);
}

TensorTypes ops::Convolution::infer(const Signature& s) const {
  s.expect_inputs(3, 4);
  const TensorType& x = s.inputs[kInput];
  const Shape& w = s.inputs[kWeights].shape;
  require(x.rank() >= 2, "the input needs a batch and a channel dimension");
  s.expect_rank(kWeights, x.rank() + 1);
  s.expect_type(kWeights, {x.dtype, w});
  require(agree(x.shape[1], w[0] * w[2]), "the input has {} channels, but the weights expect {}",
          x.shape[1], w[0] * w[2]);
  TensorType y{x.dtype, {x.shape[0], w[0] * w[1]}};
  for (const Slide& slide : geometry.window(Dims(w.from(3)))) {
    const Size size = x.shape[y.rank()];
    y.shape.push_back(kind == Op::kConvTranspose ? slide.transposed_output_size(size)
                                                 : slide.output_size(size));
  }
  s.expect_type(kBias, {x.dtype, {y.shape[1]}});
  if (s.inputs.size() > kResidual) s.expect_type(kResidual, y);
  if (kind == Op::kLinear) {
    s.expect_rank(kInput, 2);
    require(w[0] == 1, "it cannot have groups");
  }
  return {y};
}

void ops::Convolution::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[kInput], &w = e.inputs[kWeights], &y = e.outputs[0];
  const Window slides = geometry.window(Dims(w.shape.from(3)));
  const Shape kernel(w.shape.from(3));
  const int64_t depth = w.shape[2];
  const int64_t taps = element_count(kernel);
  const int64_t pixels = element_count(x.shape.from(2));

  Dims at(y.rank(), 0);
  Dims tap(kernel.size(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    stop_if_interrupted(i);
    const int64_t channel = at[1];
    const int64_t first_plane = at[0] * x.shape[1] + channel / w.shape[1] * depth;
    double sum = e.inputs[kBias].get(channel);
    for (int64_t t = 0; t < taps; ++t, advance(tap, kernel)) {
      const int64_t pixel = source_pixel(slides, x.shape, at, tap, kind == Op::kConvTranspose);
      for (int64_t c = 0; c < depth && pixel >= 0; ++c) {
        sum += x.get((first_plane + c) * pixels + pixel) * w.get((channel * depth + c) * taps + t);
      }
    }
    if (e.inputs.size() > kResidual) sum += e.inputs[kResidual].get(i);
    y.set(i, activation(sum));
  }
}

Regions ops::Convolution::regions(Types inputs) const {
  const Shape& w = inputs[kWeights].shape;
  const bool is_depthwise = kind != Op::kLinear && w[1] == 1 && w[2] == 1;
  const Reach channel = is_depthwise ? 1 : Reach::kWhole;
  Region x = {0, channel};
  for (const Slide& slide : geometry.window(Dims(w.from(3)))) {
    const bool follows = kind != Op::kConvTranspose || slide.is_point();
    x.push_back(follows ? Reach(std::ssize(x), slide) : Reach());
  }
  return {x, Region{channel}, Region{1}, same_axes(x.size())};
}

int64_t ops::Convolution::macs(Types inputs) const {
  const Shape& w = inputs[kWeights].shape;
  if (kind == Op::kConvTranspose) return inputs[kInput].count() * w[1] * element_count(w.from(3));
  return infer({inputs})[0].count() * element_count(w.from(2));
}

int64_t weighted::source_pixel(const Window& window, const Shape& x, const Dims& at,
                               const Dims& tap, bool transposed) {
  int64_t pixel = 0;
  for (size_t i = 0; i < window.size(); ++i) {
    const Slide& slide = window[i];
    int64_t source = slide.source(at[i + 2], tap[i]);
    if (transposed) {
      const int64_t scaled = at[i + 2] - slide.source(0, tap[i]);
      source = scaled % slide.stride == 0 ? scaled / slide.stride : -1;
    }
    if (source < 0 || source >= x[i + 2]) return -1;
    pixel = pixel * x[i + 2] + source;
  }
  return pixel;
}

}  // namespace edgewise
