#include "quantize/calibrate.h"

namespace edgewise::quant {
namespace {

/// Larger blocks cancel more error, which is worth their time only for coarse weights.
int64_t block_size(const QuantizeOptions& options) {
  if (!options.compensate_rounding) return 0;
  return options.weight_bits < 8 ? 256 : 64;
}

constexpr int64_t kPatchesPerLayer = 4096;

}  // namespace

Calibration calibrate(const Graph& graph, const Sites& sites, const Workbench& bench,
                      const QuantizeOptions& options) {
  Calibration calibration{std::vector<Histogram>(sites.sites.size())};
  Graph probed = graph;
  probed.outputs.clear();
  std::vector<size_t> site_probes(sites.sites.size()), layer_probes;
  std::ranges::transform(sites.sites, site_probes.begin(),
                         [&](const Site& site) { return add_probe(probed, site.value); });
  for (const Layer& layer : sites.layers) {
    const Node& node = graph.nodes[layer.node];
    layer_probes.push_back(add_probe(probed, node.inputs[weighted::kInput]));
    calibration.moments.emplace_back(graph, node, block_size(options));
  }

  Runner runner(probed, bench);
  const bool wants_moments = options.compensate_rounding || options.correct_bias;
  const int64_t patches = ceil_div(kPatchesPerLayer, std::ssize(bench.survey.calibration));
  bench.for_samples("calibrating", bench.survey.calibration, [&](std::span<const Tensor> inputs) {
    const std::span<const Tensor> seen = runner.run(inputs);
    bench.in_parallel(sites.sites.size(), [&](size_t site) {
      calibration.histograms[site].add(floats_of(seen[site_probes[site]]));
      for (const size_t layer : sites.sites[site].layers) {
        // The phases of a transposed convolution see different patches, but share one bias.
        if (!wants_moments || graph.nodes[sites.layers[layer].node].op == Op::kConvTranspose)
          continue;
        calibration.moments[layer].add(floats_of(seen[layer_probes[layer]]), patches);
      }
    });
  });
  return calibration;
}

}  // namespace edgewise::quant
