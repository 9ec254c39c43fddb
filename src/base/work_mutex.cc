#include "base/work_mutex.h"

#include <unistd.h>

#include "base/error.h"
#include "base/interrupt.h"

namespace edgewise {

WorkMutex::WorkMutex() : process_(getpid()) {}

void WorkMutex::lock() {
  constexpr std::chrono::milliseconds kPatience{50};
  while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kPatience)) {
    require<SystemError>(
        process_ == getpid(),
        "the process was forked while another thread was planning this model; open the model "
        "again in the child");
    stop_if_interrupted();
  }
  process_ = getpid();
}

}  // namespace edgewise
