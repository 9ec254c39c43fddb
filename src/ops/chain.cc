#include "ops/chain.h"

namespace edgewise::ops {

void Chain::fields(Fields f) {
  f("image", image);
  for (const auto& [prefix, op] : {std::pair("first.", &first), {"second.", &second}}) {
    if (f.size_change() != nullptr) {
      *op = op->with_sizes(*f.size_change());
      continue;
    }
    Attributes own = f.reads() ? Attributes() : op->attributes();
    own.set("op", std::string(op->name()));
    f.nested(prefix, own);
    if (f.reads()) {
      require(own.text("op") != name_of(kind), "a chain cannot hold another");
      *op = Op::read(own.text("op"), own);
    }
  }
}

TensorTypes Chain::second_inputs(Types inputs) const {
  TensorTypes types = first.infer(inputs.first(kSecondWeights));
  if (Shape& between = types[0].shape; first == Op::kLinear) {
    const Size pixels = element_count(image);
    require(image.size() == 2 && pixels != 0 && between[0] % pixels == 0,
            "its rows do not make whole images");
    between[0] /= pixels;
    between.append(image);
  }
  types.insert(types.end(), inputs.begin() + kSecondWeights, inputs.end());
  return types;
}

TensorTypes Chain::infer(const Signature& s) const {
  s.expect_inputs(kSecondWeights, kSecondBias + 1);
  require(first.is(Op::kLinear, Op::kConv) && second.is(Op::kConv, Op::kMaxPool),
          "it cannot hold a {} and a {}", first.name(), second.name());
  return second.infer(second_inputs(s.inputs));
}

void Chain::evaluate(const Evaluation& e) const {
  const TensorTypes types(e.inputs.begin(), e.inputs.end());
  Tensor between(first.infer(std::span(types).first(kSecondWeights))[0]);
  first.evaluate({e.inputs.first(kSecondWeights), std::array{between.ref()}});
  if (first == Op::kLinear) {
    const Shape images = second_inputs(types)[0].shape;
    between = between.view(images, Layout::channels_last(images)).dense();
  }
  std::vector<TensorRef> inputs = {between.ref()};
  inputs.insert(inputs.end(), e.inputs.begin() + kSecondWeights, e.inputs.end());
  second.evaluate({inputs, e.outputs});
}

Regions Chain::regions(Types /*inputs*/) const {
  const int64_t rows = first == Op::kLinear ? element_count(image) : Size(1);
  return {Region{Reach(0, {.size = rows, .stride = rows})}};
}

int64_t Chain::macs(Types inputs) const {
  return first.macs(inputs.first(kSecondWeights)) + second.macs(second_inputs(inputs));
}

}  // namespace edgewise::ops
