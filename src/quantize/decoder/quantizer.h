#pragma once

#include "edgewise/quantize.h"
#include "graph/graph.h"
#include "quantize/decoder/matrix.h"

namespace edgewise::quant {

struct QuantizedDecoder {
  Graph graph;
  DecoderQuantizeReport report;
};

/// Gives a recognised decoder block weights. `text` is int64 [sequences, tokens], and has either no
/// sequences or at least two, of which some are held out.
QuantizedDecoder quantize_decoder(const Graph& recognised, const Tensor& text,
                                  const DecoderQuantizeOptions& options, const Workers& workers);

}  // namespace edgewise::quant
