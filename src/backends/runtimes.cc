#include "backends/registry.h"
#include "plan/runtime.h"

namespace edgewise {

#define RUNTIME(folder)                                                                 \
  namespace folder {                                                                    \
  Driver driver();                                                                      \
  std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* device); \
  }
EDGEWISE_RUNTIMES
#undef RUNTIME

std::unique_ptr<Runtime> make_runtime(std::string_view name, std::string_view family,
                                      const Device* device) {
#define RUNTIME(folder) \
  if (name == folder::driver().name) return folder::make_runtime(family, device);
  EDGEWISE_RUNTIMES
#undef RUNTIME
  fail("unknown runtime '{}'", name);
}

}  // namespace edgewise
