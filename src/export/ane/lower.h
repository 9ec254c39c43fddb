// From a prepared graph to the programs that are written.
#pragma once

#include "export/ane/export.h"
#include "formats/coreml/program.h"

namespace edgewise::ane {

/// Gives each node the form with which the whole program costs least, counting the moves between
/// forms. The program's inputs and outputs are the graph's, in its order. No node may be refused.
coreml::Program lower(const Graph& graph, const Options& options);

/// Cuts a program into `count` that run in order and have about as many operations each, at places
/// where few bytes cross. Throws if it is too short for that.
std::vector<coreml::Program> split(const coreml::Program& program, int count);

/// Stores the weights of conv and linear as int8, with a scale for each output channel. Unless it
/// `may_round`, only those that are int8 already, in all but their type.
void store_weights_as_int8(coreml::Program& program, bool may_round);

}  // namespace edgewise::ane
