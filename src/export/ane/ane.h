// Apple's Neural Engine: from a graph to Core ML programs, and what those cost there.
#pragma once

#include "edgewise/export.h"
#include "export/target.h"
#include "formats/coreml/program.h"

namespace edgewise::ane {

using coreml::Operation;
using coreml::Program;
using Proxies = ExportReport::LoadProxies;

const Accelerator& target();

// legalize.cc
/// The canonical graph, changed to suit Core ML. The usual norms are written so that they fit
/// float16.
Graph legalize(Graph graph);

// lower.cc
/// Gives each node the form with which the whole program costs least. The program's inputs and
/// outputs are the graph's, in its order, and named by identifiers. No node may be refused.
Program lower(const Graph& legal, const ExportOptions& options);

// split.cc
/// Cuts a program into `count` that run in order and have about as many operations each, at places
/// where few bytes cross. Throws if it is too short for that.
std::vector<Program> split(const Program& program, int count);

// weights.cc
/// Stores the weights of conv and linear as int8, with a scale for each output channel. Unless it
/// `may_round`, only those that are int8 already, in all but their type.
void store_weights_as_int8(Program& program, bool may_round);

// costs.cc
/// The bytes of a tensor there, with its last axis padded.
int64_t padded_bytes(const TensorType& type);
/// The time to move `bytes`, of which only the excess goes to memory. With a step at the size of
/// the chip's memory, the choice of forms would add transposes just to get under it.
double stream_seconds(int64_t bytes);
double seconds(const Program& program, const Operation& op);
/// Of all operations, and the call.
double seconds(const Program& program);
/// What the choice of forms minimises.
double price(const Program& program, ExportOptions::Prefer prefer);

/// What may keep an operation off the Neural Engine, although Core ML accepts it.
enum class Hazard : uint8_t {
  kNone,
  kFloat32,    ///< Float16 would spoil it, and the engine has nothing wider.
  kTooLong,    ///< An axis is longer than the engine takes.
  kOffEngine,  ///< The engine is reported not to run such an operation.
};
Hazard hazard_of(const Program& program, const Operation& op);

/// The first axis of the input of a layer or a matmul, if that has three or more. Otherwise 1.
int64_t batch_of(const Graph& written, const Node& node);
Proxies proxies_of(const Program& program);
/// The same for a graph as it was written, counting the model's nodes and not their primitives.
Proxies proxies_of(const Graph& written);

}  // namespace edgewise::ane
