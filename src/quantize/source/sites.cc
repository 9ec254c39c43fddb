#include "quantize/source/sites.h"

#include "frontend/flatten.h"
#include "quantize/source/widen.h"

namespace edgewise::quant {
namespace {

/// y * scale + shift, for each output channel.
struct ChannelAffine {
  std::vector<float> scales;
  std::vector<float> shifts;
};

std::optional<Tensor> float_input(const ModelIndex& index, const onnx::Node& node, size_t i) {
  std::optional<Tensor> known =
      i < node.inputs.size() ? index.constant(node.inputs[i]) : std::nullopt;
  return known && known->dtype() == DType::kFloat32 && known->count() > 0 ? known : std::nullopt;
}

/// The finite value for each of `count` channels, if `tensor` varies only along their `axis` and
/// has at most `rank` axes.
std::optional<std::vector<float>> channel_values(const std::optional<Tensor>& tensor, int64_t count,
                                                 int64_t axis, int64_t rank) {
  if (!tensor) return std::nullopt;
  const int64_t own = std::ssize(tensor->shape());
  const bool runs_along = own >= -axis && tensor->shape()[own + axis] == count;
  if (own > rank || (tensor->count() != 1 && !(runs_along && tensor->count() == count)))
    return std::nullopt;
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(tensor->get(i % tensor->count()));
    if (!std::isfinite(values[i])) return std::nullopt;
  }
  return values;
}

/// A site, while it takes in the nodes that follow it.
class SiteFolder {
 public:
  SiteFolder(const ModelIndex& index, const onnx::Node& node, Tensor weights)
      : output(node.outputs[0]), index_(index), node_(node), weights_(std::move(weights)) {
    const int64_t rank = std::ssize(weights_.shape());
    const bool has_filters_first =
        node.op == "Conv" || (node.op == "Gemm" && node.attributes.integer("transB", 0) != 0);
    site = {weights_.shape(), has_filters_first ? size_t{0} : 1, 1 - rank};
    // The rank of a MatMul's result is not known.
    least_rank_ = node.op == "MatMul" ? 1 : rank;
    channels_ = site.shape[site.filter_axis];
    affine_ = {std::vector(channels_, real("alpha")), std::vector(channels_, 0.0F)};
  }

  /// False if the node's bias is not a constant with a value for each channel.
  bool take_bias() {
    if (node_.inputs.size() < 3 || node_.inputs[2].empty()) return true;
    const auto bias = channel_values(float_input(index_, node_, 2), channels_, -1, 2);
    for (int64_t i = 0; bias && i < channels_; ++i) affine_.shifts[i] = (*bias)[i] * real("beta");
    return bias.has_value();
  }

  /// Takes in the only reader of the output, and gives it. Null if that cannot be done.
  const onnx::Node* take_next() {
    const std::span<const ModelIndex::Entry> readers = index_.readers(output);
    if (readers.size() != 1 || index_.is_output(output) ||
        readers[0].graph != index_.entry(node_.name).graph) {
      return nullptr;
    }
    const onnx::Node& next = *readers[0].node;
    if (!next.domain.empty() || next.outputs.size() != 1) return nullptr;
    const auto then = next.op == "BatchNormalization" ? batch_norm(next) : arithmetic(next);
    const auto is_finite = [](float x) { return std::isfinite(x); };
    if (!then || !std::ranges::all_of(then->scales, is_finite)) return nullptr;
    for (int64_t i = 0; i < channels_; ++i) {
      affine_.scales[i] *= then->scales[i];
      affine_.shifts[i] = affine_.shifts[i] * then->scales[i] + then->shifts[i];
    }
    output = next.outputs[0];
    return &next;
  }

  /// Puts the node, with all that it has taken in.
  void write(Editor& editor, onnx::Node node) {
    node.inputs = {node.inputs[0], editor.constant(scaled_weights(), "weight")};
    const std::string bias = editor.constant(along_axis(affine_.shifts, -1), "bias");
    node.outputs[0] = output;
    if (node.op == "Gemm") node.attributes = {{"transB", int64_t{site.filter_axis == 0}}};
    if (node.op != "MatMul") node.inputs.push_back(bias);
    editor.put(std::move(node));
    if (editor.last().op != "MatMul") return;
    editor.extend([&](const std::string& sums) { editor.add("Add", {sums, bias}); });
    site.bias_node = editor.last().name;
  }

  Site site;
  std::string output;

 private:
  float real(std::string_view name) const {
    return static_cast<float>(node_.attributes.real(name, 1));
  }

  std::optional<ChannelAffine> batch_norm(const onnx::Node& norm) const {
    if (node_.op == "MatMul" || norm.attributes.integer("training_mode", 0) != 0)
      return std::nullopt;
    std::vector<std::vector<float>> given;  // Scale, bias, mean and variance.
    for (size_t i = 1; i <= 4; ++i) {
      const auto values = channel_values(float_input(index_, norm, i), channels_, -1, 1);
      if (!values) return std::nullopt;
      given.push_back(*values);
    }
    ChannelAffine affine{given[0], given[1]};
    for (int64_t i = 0; i < channels_; ++i) {
      affine.scales[i] /=
          std::sqrt(given[3][i] + static_cast<float>(norm.attributes.real("epsilon", 1e-5)));
      affine.shifts[i] -= given[2][i] * affine.scales[i];
    }
    return affine;
  }

  std::optional<ChannelAffine> arithmetic(const onnx::Node& next) const {
    constexpr float kLargestEpsilon = 1e-3F;
    const bool commutes = next.op == "Add" || next.op == "Mul", is_first = next.inputs[0] == output;
    if (!commutes && !(is_first && (next.op == "Sub" || next.op == "Div"))) return std::nullopt;
    const std::optional<Tensor> operand = float_input(index_, next, is_first ? 1 : 0);
    auto values = channel_values(operand, channels_, site.channel_axis, least_rank_);
    if (!values) return std::nullopt;
    if (!commutes) {
      for (float& value : *values) value = next.op == "Sub" ? -value : 1 / value;
    }
    if (next.op == "Mul" || next.op == "Div")
      return ChannelAffine{*values, std::vector(channels_, 0.0F)};
    // An epsilon must be added last, or the terms would swallow it before they cancel.
    if (operand->count() == 1 && std::abs(values->front()) <= kLargestEpsilon) return std::nullopt;
    return ChannelAffine{std::vector(channels_, 1.0F), *values};
  }

  Tensor scaled_weights() const {
    if (std::ranges::count(affine_.scales, 1.0F) == channels_) return weights_;
    Tensor scaled = weights_.copy();
    const int64_t run = element_count(site.shape.from(site.filter_axis + 1));
    for (int64_t i = 0, count = scaled.count(); i < count; ++i)
      scaled.data<float>()[i] *= affine_.scales[i / run % channels_];
    return scaled;
  }

  const ModelIndex& index_;
  const onnx::Node& node_;
  Tensor weights_;
  int64_t least_rank_;
  int64_t channels_;
  ChannelAffine affine_;
};

/// Empty unless `node` can be a site.
std::optional<Tensor> site_weights(const ModelIndex& index, const onnx::Node& node) {
  const bool multiplies =
      node.op == "MatMul" || (node.op == "Gemm" && node.attributes.integer("transA", 0) == 0);
  // With groups, no one axis of a transposed convolution's weights runs over all output channels.
  const bool slides =
      node.op == "Conv" || (node.op == "ConvTranspose" && node.attributes.integer("group", 1) == 1);
  if (!node.domain.empty() || !(multiplies || slides)) return std::nullopt;
  std::optional<Tensor> weights = float_input(index, node, 1);
  const size_t rank = weights ? weights->shape().size() : 0;
  return (multiplies ? rank == 2 : rank > 2) ? weights : std::nullopt;
}

bool keeps_axes(const onnx::Node& node) {
  // clang-format off
  constexpr std::string_view kOps[] = {
      "Add", "AveragePool", "BatchNormalization", "Clip", "Div", "Erf", "Gelu", "GlobalAveragePool",
      "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "MaxPool", "Mul", "Pow", "Relu",
      "Sigmoid", "Sub", "Sum", "Tanh"};
  // clang-format on
  return std::ranges::count(kOps, node.op) > 0 ||
         (node.op == "ReduceMean" && node.attributes.integer("keepdims", 1) != 0);
}

}  // namespace

Tensor Site::arranged(const Tensor& filters) const {
  Dims order = all_axes(shape.size());
  std::swap(order[0], order[filter_axis]);
  return filters.view(shape, Layout::transpose(permuted(shape, order), order));
}

Tensor along_axis(std::span<const float> values, int64_t axis) {
  Shape shape(-axis, 1);
  shape[0] = std::ssize(values);
  return Tensor::of_floats(shape, values);
}

SiteModel with_sites(const onnx::Model& model) {
  const onnx::Model flat = in_float32(onnx::flatten(model));
  const ModelIndex index(flat);
  SiteModel result;
  std::set<std::string> taken_in;
  result.model = Editor::edit(flat, [&](Editor& editor, onnx::Node node) {
    if (taken_in.contains(node.name)) return;
    const onnx::Node& original = *index.entry(node.name).node;
    std::optional<SiteFolder> folder;
    if (auto weights = site_weights(index, original))
      folder.emplace(index, original, *std::move(weights));
    if (!folder || !folder->take_bias()) return editor.put(std::move(node));
    while (const onnx::Node* next = folder->take_next()) taken_in.insert(next->name);
    folder->write(editor, std::move(node));
    result.sites[original.name] = folder->site;
  });
  return result;
}

std::map<std::string, int64_t> channel_axes(const ModelIndex& index,
                                            const std::map<std::string, Site>& sites) {
  std::map<std::string, int64_t> axes;
  for (const auto& [name, site] : sites) {
    const onnx::Node& node = *index.entry(name).node;
    axes[node.outputs[0]] = site.channel_axis;
    axes.emplace(node.inputs[0], site.channel_axis);
  }
  for (const auto& [node, graph] : index.nodes()) {
    for (const std::string& input : node->inputs) {
      if (keeps_axes(*node) && axes.contains(input)) axes.emplace(node->outputs[0], axes.at(input));
    }
  }
  return axes;
}

}  // namespace edgewise::quant
