#pragma once

#include "formats/onnx/model.h"
#include "graph/decoder.h"

namespace edgewise::onnx {

struct DecoderOptions {
  /// The most tokens that a sequence may have.
  int64_t context_limit = 0;
  /// For a model that leaves the last dimension of its past open. 0 if it is unknown.
  int64_t head_size = 0;
  /// Whether each run has only one new token.
  bool one_token = false;
  /// See Context::keeps_blocks.
  bool keeps_blocks = true;
};

/// Imports a decoder for one sequence without padding, so its mask and its positions follow from
/// the sizes. The graph has the inputs of graph/decoder.h, of which the cache is still empty, and
/// then the model's past keys and values. Its outputs are the logits of all tokens, and then the
/// present of each past.
Graph import_decoder(const Model& model, const DecoderOptions& options);

}  // namespace edgewise::onnx
