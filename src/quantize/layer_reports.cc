#include "quantize/layer_reports.h"

#include "legalize/kernels.h"
#include "quantize/error_meter.h"
#include "quantize/overrides.h"
#include "quantize/ranges.h"

namespace edgewise::quant {
namespace {

constexpr int64_t kSamplesForLayers = 4;

struct LayerMeter {
  // Probes: of the layer's input in the float graph, and of its result in both graphs.
  size_t input = 0;
  size_t exact = 0;
  size_t quantized = 0;

  NoiseMeter noise;
  Histogram inputs;
};

std::vector<LayerMeter> measure_layers(Assembler& assembler, const Precisions& precisions,
                                       const Workbench& bench) {
  const Sites& sites = assembler.sites();
  Graph exact = assembler.graph();
  Assembled quantized = assembler.assemble(precisions);
  exact.outputs.clear();
  quantized.graph.outputs.clear();
  std::vector<LayerMeter> meters(sites.layers.size());
  for (size_t i = 0; i < meters.size(); ++i) {
    const Layer& layer = sites.layers[i];
    meters[i].exact = add_probe(exact, exact.nodes[layer.node].outputs[0]);
    meters[i].quantized = add_probe(quantized.graph, quantized.results[i]);
    meters[i].input = add_probe(exact, sites.sites[layer.input].value);
  }
  Runner expected(exact, bench),
      found(legalize_for_kernels(canonicalize(std::move(quantized.graph))), bench);
  const std::vector<int64_t> chosen = spread(bench.survey.held_out, kSamplesForLayers);
  bench.for_samples("measuring layers", chosen, [&](auto inputs) {
    const std::span<const Tensor> a = expected.run(inputs), b = found.run(inputs);
    bench.in_parallel(meters.size(), [&](size_t i) {
      LayerMeter& meter = meters[i];
      meter.noise.add(a[meter.exact], b[meter.quantized]);
      meter.inputs.add(floats_of(a[meter.input]));
    });
  });
  return meters;
}

}  // namespace

std::vector<LayerReport> report_layers(Assembler& assembler, const Precisions& precisions,
                                       const Workbench& bench) {
  const Graph& graph = assembler.graph();
  const Sites& sites = assembler.sites();
  std::vector<LayerReport> reports;
  for (const LayerMeter& meter : measure_layers(assembler, precisions, bench)) {
    const size_t i = reports.size();
    const auto& [node, input, macs] = sites.layers[i];
    const int bits = precisions.bits_of(sites, input), weight_bits = precisions.weights[i].bits;
    const double clipped =
        bits == kFloatBits
            ? 0
            : meter.inputs.share_outside(range_of(assembler.affine(precisions, input), bits));
    reports.push_back({name_of(graph, node), graph.nodes[node].sources,
                       std::string(graph.nodes[node].op.name()), bits, weight_bits,
                       precision_name(bits, weight_bits), meter.noise.sqnr_db(), clipped, macs});
  }
  return reports;
}

}  // namespace edgewise::quant
