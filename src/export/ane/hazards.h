// What in a program may keep it off the Neural Engine, although Core ML accepts it.
#pragma once

#include "formats/coreml/program.h"

namespace edgewise::ane {

struct Hazard {
  enum class Kind : uint8_t {
    kFloat32,    ///< Float16 would spoil it, and the engine has nothing wider.
    kTooLong,    ///< An axis is longer than the engine takes.
    kOffEngine,  ///< The engine is reported not to run such an operation.
  };

  Kind kind;
  const coreml::Operation* op;
};

std::vector<Hazard> find_hazards(const coreml::Program& program);

}  // namespace edgewise::ane
