// The inputs that `bench` and `compare` time a model on.
#pragma once

#include "inputs.h"

namespace edgewise::cli {

struct StreamFlags {
  InputFlags inputs;
  /// For inputs whose random tensors are to differ in size from run to run.
  Ranges ranges;
  /// An input list, whose lines are run in turn.
  std::string list;
};

/// The inputs of one inference or of several, for `session`, which opened the file `model`. What
/// the flags do not give is random.
std::vector<Inputs> read_stream(const HostedSession& session, const std::string& model,
                                const StreamFlags& flags);

HostedSession::Stream views_of(const std::vector<Inputs>& stream);

/// Such as "'ids' int64[1,8..128]".
std::string describe(const std::vector<Inputs>& stream);

}  // namespace edgewise::cli
