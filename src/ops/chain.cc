#include "ops/chain.h"

#include "graph/interpret.h"

namespace edgewise {
namespace {

using chain::Link;

constexpr std::string_view kFirstPrefix = "first.";
constexpr std::string_view kSecondPrefix = "second.";

void write_link(const Link& link, std::string_view prefix, Attributes& attributes) {
  attributes.set(fmt::format("{}op", prefix), link.op);
  for (const auto& [name, value] : link.attributes.entries()) {
    attributes.set(std::string(prefix) + name, value);
  }
}

Link read_link(const Attributes& attributes, std::string_view prefix, std::string_view other_op,
               std::vector<TensorType> inputs) {
  Link link{.inputs = std::move(inputs)};
  for (const auto& [name, value] : attributes.entries()) {
    if (name.starts_with(prefix)) link.attributes.set(name.substr(prefix.size()), value);
  }
  link.op = link.attributes.text("op");
  require(link.op == "Conv" || link.op == other_op, "it cannot hold a {}", link.op);
  link.output = infer(find_op(link.op), link.attributes, link.inputs)[0];
  return link;
}

std::vector<TensorType> infer_chain(const Signature& s) { return {chain::links(s)[1].output}; }

void evaluate_chain(const Evaluation& e) {
  std::vector<TensorType> types(e.inputs.begin(), e.inputs.end());
  const auto [first, second] = chain::links({e.attributes, types});
  Tensor between(first.output);
  find_op(first.op).evaluate(
      {first.attributes, e.inputs.first(chain::kSecondWeights), std::array{between.ref()}});
  if (first.op == "Linear") {
    const Shape& image = second.inputs[0].shape;
    between = between.view(image, Layout::channels_last(image)).dense();
  }
  std::vector<TensorRef> inputs = {between.ref()};
  inputs.insert(inputs.end(), e.inputs.begin() + chain::kSecondWeights, e.inputs.end());
  find_op(second.op).evaluate({second.attributes, inputs, e.outputs});
}

int64_t chain_macs(const Signature& s) {
  int64_t macs = 0;
  for (const Link& link : chain::links(s)) {
    if (const Op& op = find_op(link.op); op.macs) macs += op.macs({link.attributes, link.inputs});
  }
  return macs;
}

}  // namespace

Attributes chain::attributes(const Link& first, const Shape& between, const Link& second) {
  Attributes attributes = {{"image", to_ints(between.from(2))}};
  write_link(first, kFirstPrefix, attributes);
  write_link(second, kSecondPrefix, attributes);
  return attributes;
}

std::array<Link, 2> chain::links(const Signature& chain) {
  chain.expect_inputs(kSecondWeights, kSecondBias + 1);
  const auto middle = chain.inputs.begin() + kSecondWeights;
  Link first = read_link(chain.attributes, kFirstPrefix, "Linear", {chain.inputs.begin(), middle});
  TensorType between = first.output;
  if (first.op == "Linear") {
    const Dims image = chain.attributes.dims("image");
    const int64_t pixels = element_count(image);
    require(image.size() == 2 && pixels > 0 && between.shape[0] % pixels == 0,
            "its rows do not make whole images");
    between.shape[0] /= pixels;
    between.shape.append(image);
  }
  std::vector<TensorType> inputs = {between};
  inputs.insert(inputs.end(), middle, chain.inputs.end());
  return {std::move(first), read_link(chain.attributes, kSecondPrefix, "MaxPool", inputs)};
}

std::span<const Op> chain_ops() {
  static const Op table[] = {{"Chain", AxisRule::kOther, infer_chain, evaluate_chain, chain_macs}};
  return table;
}

}  // namespace edgewise
