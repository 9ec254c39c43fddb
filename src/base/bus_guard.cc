#include "base/bus_guard.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstdint>

namespace edgewise {

/// A signal handler cannot take a lock, so entries are only ever added to the list, and reused.
struct BusGuard::Entry {
  std::atomic<bool> is_taken = true;
  std::atomic<bool> has_faulted = false;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;
  Entry* next = nullptr;
};

namespace {

std::atomic<BusGuard::Entry*> guard_entries = nullptr;
struct sigaction earlier_action;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;  // Not sent by kill().
  for (BusGuard::Entry* entry = guard_entries; is_fault && entry != nullptr; entry = entry->next) {
    std::byte* start = entry->start;
    const size_t size = entry->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(info->si_addr) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= size || start != entry->start) continue;
    entry->has_faulted = true;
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

BusGuard::Entry& take_entry() {
  static const Installation installation;
  for (BusGuard::Entry* entry = guard_entries; entry != nullptr; entry = entry->next) {
    if (!entry->is_taken.exchange(true)) return *entry;
  }
  auto* entry = new BusGuard::Entry{.next = guard_entries};
  while (!guard_entries.compare_exchange_weak(entry->next, entry)) {
  }
  return *entry;
}

}  // namespace

BusGuard::BusGuard(std::span<std::byte> mapping) : entry_(take_entry()) {
  entry_.has_faulted = false;
  entry_.size = mapping.size();
  entry_.start = mapping.data();
}

BusGuard::~BusGuard() {
  entry_.start = nullptr;
  entry_.is_taken = false;
}

bool BusGuard::has_faulted() const { return entry_.has_faulted; }

}  // namespace edgewise
