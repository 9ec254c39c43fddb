// A plugin for qemu-user 10.2. Whenever the guest calls getppid(), it prints how many instructions
// that thread has run since the call before.
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

// The package has no header for plugins.
struct qemu_plugin_tb;
// NOLINTBEGIN(modernize-use-using)
typedef void (*on_translation)(uint64_t id, struct qemu_plugin_tb* block);
typedef void (*on_execution)(unsigned cpu, void* data);
typedef void (*on_call)(uint64_t id, unsigned cpu, int64_t number);
// NOLINTEND(modernize-use-using)
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb* block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, on_translation callback);
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb* block, on_execution callback,
                                          int flags, void* data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, on_call callback);

int qemu_plugin_version = 5;

static _Thread_local uint64_t count;

static void add(unsigned cpu, void* instructions) {
  (void)cpu;
  count += (uintptr_t)instructions;
}

static void watch(uint64_t id, struct qemu_plugin_tb* block) {
  (void)id;
  qemu_plugin_register_vcpu_tb_exec_cb(block, add, 0, (void*)qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t id, unsigned cpu, int64_t number) {
  enum { kGetppid = 173 };
  (void)id, (void)cpu;
  if (number != kGetppid) return;
  printf("instructions: %" PRIu64 "\n", count);
  fflush(stdout);
  count = 0;
}

int qemu_plugin_install(uint64_t id) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, watch);
  qemu_plugin_register_vcpu_syscall_cb(id, report);
  return 0;
}
