#include "base/thread_pool.h"

#include <system_error>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/platform/affinity.h"
#include "base/platform/system.h"

namespace edgewise {

void SpinWait::pause() {
  constexpr int kTurnsBeforeYielding = 2000;
  if (turns_ == kTurnsBeforeYielding) {
    is_interrupted();  // The threads that this one waits for may depend on it to ask.
    return std::this_thread::yield();
  }
  ++turns_;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

ThreadPool::ThreadPool(int threads, WorkerOptions options)
    : threads_(threads), options_(std::move(options)), owner_process_(platform::process_id()) {
  try {
    for (int i = 1; i < threads; ++i) shared_->workers.emplace_back([this, i] { serve(i); });
  } catch (const std::system_error& error) {
    stop();
    fail<SystemError>("cannot start {} threads ({}); ask for fewer", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  if (platform::process_id() == owner_process_) {
    stop();
  } else {
    // A forked child has none of the workers, and destroying what they wait on would hang.
    [[maybe_unused]] const Shared* abandoned = shared_.release();
  }
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->stopping = true;
  }
  shared_->wake.notify_all();
  for (std::thread& worker : shared_->workers) worker.join();
}

void ThreadPool::run(const void* context, Function function) {
  const platform::Affinity affinity(options_.cpus);
  Shared& shared = *shared_;
  shared.context = context;
  shared.function = function;
  shared.caller = Interruptible::current();
  ++shared.round;
  if (shared.sleeping > 0 && platform::process_id() == owner_process_) {
    const std::lock_guard lock(shared.mutex);
    shared.wake.notify_all();
  }
  function(context, 0);
  ++shared.round;
  // A forked child has no workers, though it may have inherited a count of some.
  if (shared.working == 0 || platform::process_id() != owner_process_) return;
  for (SpinWait spin; shared.working > 0;) spin.pause();
}

void ThreadPool::serve(int index) {
  const platform::Affinity affinity(options_.cpus);
  Shared& shared = *shared_;
  for (uint64_t seen = 0; !shared.stopping; wait_for_round_after(seen)) {
    seen = shared.round;
    if (seen % 2 == 0) continue;
    ++shared.working;
    // The caller may have finished between the two reads, and then it does not wait for us.
    if (shared.round == seen) {
      const Interruptible::Helper helper(shared.caller);
      shared.function(shared.context, index);
    }
    --shared.working;
  }
}

void ThreadPool::wait_for_round_after(uint64_t seen) {
  Shared& shared = *shared_;
  const auto ready = [&] { return shared.round != seen || shared.stopping; };
  const auto deadline = std::chrono::steady_clock::now() + options_.spin;
  for (SpinWait spin; std::chrono::steady_clock::now() < deadline; spin.pause()) {
    if (ready()) return;
  }
  std::unique_lock lock(shared.mutex);
  ++shared.sleeping;
  shared.wake.wait(lock, ready);
  --shared.sleeping;
}

}  // namespace edgewise
