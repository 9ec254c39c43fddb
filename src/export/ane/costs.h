// What a program costs on the Neural Engine: to run, and to compile.
#pragma once

#include "export/ane/export.h"
#include "formats/coreml/program.h"

namespace edgewise::ane {

/// The bytes of a tensor there, with its last axis padded.
int64_t padded_bytes(const TensorType& type);

/// The time to move `bytes`, of which only the excess goes to memory. With a step at the size of
/// the chip's memory, the choice of forms would add transposes just to get under it.
double stream_seconds(int64_t bytes);

/// Whether some tensor of `op` has an axis that is too long for the engine.
bool exceeds_limits(const coreml::Program& program, const coreml::Operation& op);

/// Whether it is a conv, a linear, a matmul or an einsum.
bool is_product(const coreml::Operation& op);

double seconds(const coreml::Program& program, const coreml::Operation& op);

/// What the choice of forms minimises.
double price(const coreml::Program& program, Options::Prefer prefer);

/// See Proxies::largest_batch. It is 1 for a node that is no product.
int64_t batch_of(const Graph& written, const Node& node);

Proxies proxies_of(const coreml::Program& program);
/// The same for a graph as it was written, counting the model's nodes and not their primitives.
Proxies proxies_of(const Graph& graph);

}  // namespace edgewise::ane
