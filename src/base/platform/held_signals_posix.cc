// A signal mask would not do, since any other thread could still take the signal.
#include <unistd.h>

#include <csignal>
#include <mutex>

#include "edgewise/interrupt.h"

namespace edgewise {
namespace {

std::atomic<int> waiting_signal = 0;
std::mutex holders_mutex;
int holders = 0;

void note_signal(int number) { waiting_signal = number; }

void replace_handlers(void (*from)(int), void (*to)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action.sa_handler = to;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

HeldSignals::HeldSignals() {
  const std::scoped_lock lock(holders_mutex);
  if (holders++ == 0) replace_handlers(SIG_DFL, note_signal);
}

HeldSignals::~HeldSignals() {
  const std::scoped_lock lock(holders_mutex);
  if (--holders > 0) return;
  replace_handlers(note_signal, SIG_DFL);
  if (const int number = waiting_signal.exchange(0)) kill(getpid(), number);
}

bool HeldSignals::is_one_waiting() { return waiting_signal != 0; }

}  // namespace edgewise
