#include "base/work_mutex.h"

#include <unistd.h>

#include "base/error.h"
#include "base/interrupt.h"

namespace edgewise {

WorkMutex::WorkMutex() : process_(getpid()) {}

void WorkMutex::lock() {
  constexpr std::chrono::milliseconds kPatience{50};
  while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kPatience)) {
    require(process_ == getpid(),
            "the process was forked while another thread was planning this model; open the model "
            "again in the child");
    stop_if_interrupted();
  }
  process_ = getpid();
}

bool WorkMutex::is_orphaned() {
  if (process_ == getpid()) return false;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) process_ = getpid();
  return !lock;
}

}  // namespace edgewise
