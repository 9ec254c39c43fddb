// Of the signals, Windows has only Ctrl-C, for which the C library starts a thread.
#include <csignal>
#include <mutex>

#include "edgewise/interrupt.h"

namespace edgewise {
namespace {

std::atomic<bool> is_waiting = false;
std::mutex holders_mutex;
int holders = 0;

void note_signal(int number) {
  is_waiting = true;
  std::signal(number, note_signal);  // A handler serves once.
}

void replace_handler(void (*from)(int), void (*to)(int)) {
  const auto present = std::signal(SIGINT, to);
  if (present != from) std::signal(SIGINT, present);
}

}  // namespace

HeldSignals::HeldSignals() {
  const std::scoped_lock lock(holders_mutex);
  if (holders++ == 0) replace_handler(SIG_DFL, note_signal);
}

HeldSignals::~HeldSignals() {
  const std::scoped_lock lock(holders_mutex);
  if (--holders > 0) return;
  replace_handler(note_signal, SIG_DFL);
  if (is_waiting.exchange(false)) std::raise(SIGINT);
}

bool HeldSignals::is_one_waiting() { return is_waiting; }

}  // namespace edgewise
