#include "quantize/decoder/quantizer.h"

#include <numeric>

#include "base/notice.h"
#include "graph/decoder.h"
#include "graph/substitute.h"
#include "ops/cache.h"
#include "ops/convolution.h"
#include "quantize/decoder/layers.h"
#include "quantize/decoder/quality.h"

namespace edgewise::quant {
namespace {

/// For each layer.
using Rounded = std::vector<BlockWeights>;

Matrix weights_of(const Graph& graph, const BlockLayer& layer) {
  return {*graph.constant(layer.weights), graph.shape(layer.weights)[2]};
}

int64_t stored_bytes(const BlockWeights& weights) {
  int64_t bytes = 0;
  for (const Tensor& part : weights.parts) bytes += part.type().bytes();
  return bytes;
}

Replacements by_constant(const Graph& graph, const Rounded& rounded) {
  Replacements replacements;
  for (size_t i = 0; const BlockLayer& layer : find_block_layers(graph))
    replacements[layer.weights] = rounded.at(i++);
  return replacements;
}

/// Takes the text through the float model and the quantized one side by side, layer by layer.
class Calibrator {
 public:
  Calibrator(const Graph& recognised, const Tensor& text, const DecoderQuantizeOptions& options,
             const Workers& workers)
      : options_(options),
        text_(text),
        held_out_(std::clamp<int64_t>(text.shape()[0] / 8, 1, kMostHeldOut)),
        sequences_(text.shape()[0] - held_out_),
        graph_(with_late_appends(at_sizes(recognised, sizes_for(text.shape()[1]).symbols()))),
        layers_(find_block_layers(graph_)),
        shared_{graph_, workers, Tensor(graph_.type(graph_.inputs[decoder::kCache].value))} {
    NodeId done = 0;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const BlockLayer& layer = layers_[i];
      if (layer.is_head || layer.is_embedding) continue;
      steps_.push_back({i, done, Segment(shared_, done, layer.node),
                        Segment(shared_, layer.node, layer.node + 1)});
      done = layer.node + 1;
    }
  }

  /// Gives 8 bits to the layers whose rounding costs the most for each byte that this adds.
  void raise_sensitive_layers(Rounded& rounded) {
    constexpr double kMostGrowth = 0.03;
    const Activations start = tokens(0, 1);
    const Activations exact = run_from(0, start);
    std::vector<std::pair<double, size_t>> ranking;
    Activations values = start;
    for (size_t i = 0; i < steps_.size(); ++i) {
      progress("ranking layers", i);
      Step& step = steps_[i];
      step.before.run(values, 1);
      Activations probe = values;
      quantized(step.layer, rounded).run(probe, 1);
      ranking.emplace_back(distance(run_from(i + 1, probe), exact) /
                               static_cast<double>(stored_bytes(rounded[step.layer])),
                           step.layer);
      step.linear.run(values, 1);
    }
    double budget = 0;
    for (const BlockWeights& each : rounded)
      budget += kMostGrowth * static_cast<double>(stored_bytes(each));
    std::ranges::sort(ranking, std::greater<>());
    for (const auto& [cost, layer] : ranking) {
      const auto growth = static_cast<double>(rounded[layer].parts[0].count());
      if (growth > budget) continue;
      budget -= growth;
      rounded[layer].bits = 8;
    }
  }

  /// Rounds each layer again, to the bits that it has.
  void round_layers(Rounded& rounded) {
    Activations exact = tokens(0, sequences_), actual = exact;
    const Replacements nearest = by_constant(graph_, rounded);
    for (size_t i = 0; i < steps_.size(); ++i) {
      progress("rounding", i);
      Step& step = steps_[i];
      const BlockLayer& layer = layers_[step.layer];
      step.before.run(exact, sequences_);
      Segment(shared_, step.first, layer.node, nearest).run(actual, sequences_);
      rounded[step.layer] = round_layer(layer, rounded[step.layer].bits, exact, actual);
      step.linear.run(exact, sequences_);
      quantized(step.layer, rounded).run(actual, sequences_);
    }
    steps_.clear();
  }

  void measure(const Rounded& rounded, const Rounded& nearest,
               DecoderQuantizeReport& report) const {
    const auto end = static_cast<NodeId>(graph_.nodes.size());
    std::array models = {Segment(shared_, 0, end),
                         Segment(shared_, 0, end, by_constant(graph_, rounded)),
                         Segment(shared_, 0, end, by_constant(graph_, nearest))};
    std::array<QualityMeter, models.size()> meters;
    const ValueId logits = graph_.outputs[0].value;
    for (int64_t i = 0; i < held_out_; ++i) {
      if (options_.on_progress)
        options_.on_progress("measuring", static_cast<double>(i) / static_cast<double>(held_out_));
      const Activations start = tokens(sequences_ + i, 1);
      std::optional<Matrix> exact;
      for (size_t j = 0; j < models.size(); ++j) {
        Activations values = start;
        models[j].run(values, 1);
        const Matrix own(values.at(logits), graph_.shape(logits)[1]);
        if (!exact) exact = own;
        meters[j].add(own, *exact, start.begin()->second.ints(), shared_.workers.pool);
      }
    }
    report.calibration_tokens = sequences_ * text_.shape()[1];
    report.held_out_tokens = held_out_ * text_.shape()[1];
    report.float_perplexity = meters[0].quality().perplexity;
    report.quality = meters[1].quality();
    report.nearest_quality = meters[2].quality();
  }

 private:
  static constexpr int64_t kMostHeldOut = 8;

  /// A layer that is calibrated, and the nodes from `first` up to it.
  struct Step {
    size_t layer;
    NodeId first;
    Segment before, linear;
  };

  static decoder::Dimensions<int64_t> sizes_for(int64_t tokens) {
    return {tokens, 0, 1, ceil_div(tokens, kPageTokens)};
  }

  /// The sum of the squares of the differences, each tensor's relative to its own size.
  static double distance(const Activations& actual, const Activations& exact) {
    double total = 0;
    for (const auto& [value, tensor] : exact) {
      if (tensor.dtype() != DType::kFloat32) continue;
      const float *a = actual.at(value).data<float>(), *b = tensor.data<float>();
      double error = 0, size = 1e-30;
      for (int64_t i = 0; i < tensor.count(); ++i) {
        error += (a[i] - b[i]) * (a[i] - b[i]);
        size += b[i] * b[i];
      }
      total += error / size;
    }
    return std::isnan(total) ? HUGE_VAL : total;
  }

  void progress(std::string_view stage, size_t step) const {
    if (options_.on_progress)
      options_.on_progress(stage, static_cast<double>(step) / static_cast<double>(steps_.size()));
  }

  Activations tokens(int64_t first, int64_t count) const {
    const Tensor part =
        text_.view({count, text_.shape()[1]}, Layout::slice(text_.shape(), 0, first, count));
    return {{graph_.inputs[decoder::kTokens].value, part.copy()}};
  }

  /// Takes one sequence through the float model, from a step up to the head.
  Activations run_from(size_t first, Activations values) {
    for (Step& step : std::span(steps_).subspan(first)) {
      step.before.run(values, 1);
      step.linear.run(values, 1);
    }
    const auto reads_logits = [&](const Node& node) {
      return node.op == Op::kLinear && node.inputs[1] == head();
    };
    if (!tail_) {
      const auto end = static_cast<NodeId>(std::ranges::find_if(graph_.nodes, reads_logits) -
                                           graph_.nodes.begin());
      tail_.emplace(shared_, steps_.empty() ? 0 : layers_[steps_.back().layer].node + 1, end);
    }
    tail_->run(values, 1);
    return values;
  }

  std::optional<ValueId> head() const {
    const auto found = std::ranges::find_if(layers_, &BlockLayer::is_head);
    return found != layers_.end() ? std::optional(found->weights) : std::nullopt;
  }

  Segment quantized(size_t index, const Rounded& rounded) const {
    const BlockLayer& layer = layers_[index];
    return {shared_, layer.node, layer.node + 1, {{layer.weights, rounded[index]}}};
  }

  /// The errors that it makes up for are those of its input, and of the residual that it adds.
  BlockWeights round_layer(const BlockLayer& layer, int bits, const Activations& exact,
                           const Activations& actual) const {
    const Node& node = graph_.nodes[layer.node];
    const auto lost = [&](ValueId x) {
      const Tensor difference = exact.at(x).copy();
      const std::span elements(difference.data<float>(), difference.count());
      std::transform(elements.begin(), elements.end(), actual.at(x).data<float>(), elements.begin(),
                     std::minus<>());
      return Matrix(difference, graph_.shape(x)[1]);
    };
    const Matrix weights = weights_of(graph_, layer),
                 inputs(actual.at(node.inputs[0]).copy(), weights.columns());
    const bool has_residual =
        node.inputs.size() > weighted::kResidual && exact.contains(node.inputs.back());
    const Matrix errors =
        has_residual ? lost(node.inputs.back()) : Matrix(inputs.rows(), weights.rows());
    add_product(errors, 1, lost(node.inputs[0]), transposed(weights), shared_.workers);
    return round_with_feedback(weights, bits, inputs, errors, shared_.workers);
  }

  const DecoderQuantizeOptions& options_;
  const Tensor& text_;
  int64_t held_out_, sequences_;
  Graph graph_;
  std::vector<BlockLayer> layers_;
  Segment::Shared shared_;
  std::vector<Step> steps_;
  std::optional<Segment> tail_;
};

}  // namespace

QuantizedDecoder quantize_decoder(const Graph& recognised, const Tensor& text,
                                  const DecoderQuantizeOptions& options, const Workers& workers) {
  const std::vector<BlockLayer> layers = find_block_layers(recognised);
  require<UnsupportedError>(!layers.empty(),
                            "it has no float weights whose rows are whole blocks of {}; "
                            "if it is quantized already, use `edgewise compile`",
                            blocks::kSize);
  Rounded rounded;
  for (const BlockLayer& layer : layers) {
    const Matrix weights = weights_of(recognised, layer);
    const std::span all(weights[0].data(), weights.rows() * weights.columns());
    require<InvalidModelError>(std::ranges::all_of(all, [](float x) { return std::isfinite(x); }),
                               "node '{}' has weights that are not finite",
                               recognised.nodes[layer.node].name());
    // The head's errors reach the logits undiminished.
    rounded.push_back(round_to_nearest(weights, layer.is_head ? 8 : options.weight_bits, workers));
  }

  DecoderQuantizeReport report;
  if (text.count() > 0) {
    const Rounded nearest = rounded;
    Calibrator calibrator(recognised, text, options, workers);
    if (options.weight_bits < 8) calibrator.raise_sensitive_layers(rounded);
    calibrator.round_layers(rounded);
    calibrator.measure(rounded, nearest, report);
    if (!(report.quality->kl_divergence <= report.nearest_quality->kl_divergence)) {
      notify(
          options.on_notice,
          "calibration did not help on the held-out text, so each weight gets its nearest level");
      rounded = nearest;
      report.quality = report.nearest_quality;
    }
  }
  int64_t weights = 0, bytes = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    report.layers.push_back({std::string(recognised.nodes[layers[i].node].name()), rounded[i].bits,
                             recognised.type(layers[i].weights).count()});
    weights += report.layers.back().weights;
    bytes += stored_bytes(rounded[i]);
  }
  report.bits_per_weight = 8 * static_cast<double>(bytes) / static_cast<double>(weights);
  return {with_block_weights(recognised, by_constant(recognised, rounded)), std::move(report)};
}

}  // namespace edgewise::quant
