#include "stop_guard.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace edgewise::cli {
namespace {

std::atomic<int> stop_signal = 0;
sem_t watcher_bell;

void request_stop(int signal) {
  stop_signal = signal;
  sem_post(&watcher_bell);
}

/// A signal that is ignored, as under nohup, stays so.
void replace_stop_handlers(void (*from)(int), void (*to)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == from) {
      std::signal(signal, to);
    }
  }
}

}  // namespace

StopGuard::StopGuard(std::function<void()> clean_up) : clean_up_(std::move(clean_up)) {
  sem_init(&watcher_bell, 0, 0);
  watcher_ = std::thread([this] {
    while (sem_wait(&watcher_bell) != 0) continue;
    const auto lock = hold();
  });
  replace_stop_handlers(SIG_DFL, request_stop);
}

StopGuard::~StopGuard() {
  replace_stop_handlers(request_stop, SIG_DFL);
  sem_post(&watcher_bell);
  watcher_.join();
}

std::unique_lock<std::mutex> StopGuard::hold() {
  std::unique_lock lock(mutex_);
  if (const int signal = stop_signal) {
    clean_up_();
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    std::_Exit(128 + signal);  // The first process of a container is not ended by its own signal.
  }
  return lock;
}

}  // namespace edgewise::cli
