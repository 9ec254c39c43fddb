// Finding among a container's plans the one that serves a session, and saying what is missing.
#pragma once

#include "compiler/jit.h"
#include "formats/container/container.h"

namespace edgewise {

std::optional<Stage> find_stored_plan(const container::Reader& container,
                                      const std::vector<TensorInfo>& inputs,
                                      const Platform& platform);

/// Such as "gpu,cpu".
std::string describe_runtimes(const Platform& platform);
/// What find_stored_plan() missed, such as "avx2 from this release".
std::string describe_missing(const container::Reader& container, const Platform& platform);
/// The flags of `edgewise compile` that store a plan for `platform`, quoted.
std::string compile_flags(const Platform& platform);

}  // namespace edgewise
