#include "base/platform/bus_guard.h"

#include <sys/mman.h>

#include <csignal>
#include <cstdint>

namespace edgewise {
namespace {

std::atomic<BusGuard*> bus_guards = nullptr;
struct sigaction earlier_action;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;  // Not sent by kill().
  for (BusGuard* guard = bus_guards; is_fault && guard != nullptr; guard = guard->next) {
    std::byte* start = guard->start;
    const size_t size = guard->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(info->si_addr) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= size || start != guard->start) continue;
    guard->has_faulted = true;
    if (mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start)
      return;
  }
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    sigaction(SIGBUS, &earlier_action, nullptr);
    (void)raise(SIGBUS);
  }
}

/// The handler must not outlive a library that is unloaded.
struct Installation {
  Installation() {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_action);
  }
  Installation(const Installation&) = delete;
  Installation& operator=(const Installation&) = delete;
  ~Installation() {
    struct sigaction present {};
    sigaction(SIGBUS, nullptr, &present);
    if (present.sa_sigaction == on_bus_error) sigaction(SIGBUS, &earlier_action, nullptr);
  }
};

}  // namespace

BusGuard& BusGuard::take(std::span<std::byte> mapping) {
  static const Installation installation;
  BusGuard* guard = bus_guards;
  while (guard != nullptr && guard->is_taken.exchange(true)) guard = guard->next;
  if (guard == nullptr) {
    guard = new BusGuard{.next = bus_guards};
    while (!bus_guards.compare_exchange_weak(guard->next, guard)) {
    }
  }
  guard->has_faulted = false;
  guard->size = mapping.size();
  guard->start = mapping.data();
  return *guard;
}

}  // namespace edgewise
