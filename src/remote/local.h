// Sessions and generators of this machine, with their clocks. The runner serves these same ones.
#pragma once

#include "edgewise/host.h"

namespace edgewise::remote {

std::unique_ptr<HostedSession> open_local_session(const std::filesystem::path& model,
                                                  const SessionOptions& options);
std::unique_ptr<HostedGenerator> open_local_generator(const std::filesystem::path& model,
                                                      const GeneratorOptions& options);

}  // namespace edgewise::remote
