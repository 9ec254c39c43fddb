#include "edgewise/edgewise.h"

namespace edgewise {

std::string_view version() { return EDGEWISE_VERSION; }

}  // namespace edgewise
