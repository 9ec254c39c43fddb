// A block's threads are fibers, which take turns and meet at each barrier and each operation of a
// whole warp. The layouts of fragments are those of the PTX manual.
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <span>
#include <vector>

#include "base/float16.h"
#include "stand_in.h"

namespace stand_in {
namespace {

constexpr int kWarp = 32, kMostThreads = 256, kChunk = 16, kPoison = 0xff;

struct Thread;
using Warp = std::span<Thread, kWarp>;

struct Thread {
  enum State : uint8_t { kReady, kAtWarp, kAtBlock, kDone };

  struct Copy {
    void* to;
    const void* from;
    int bytes;
    int group;
  };

  State state = kDone;
  std::jmp_buf place;
  std::vector<char> stack;
  std::vector<Copy> copies;
  int groups = 0;
  /// What its warp is to do together, and this lane's operands.
  void (*operation)(Warp) = nullptr;
  void* result = nullptr;
  const void* operand = nullptr;
  std::array<unsigned, 2> words{};
};

/// What is running. There is one grid at a time.
struct Machine {
  std::array<Thread, kMostThreads> threads;
  Thread* current = nullptr;
  std::jmp_buf scheduler;
  const Signature* kernel = nullptr;
  void** arguments = nullptr;
  int block = 0;
  std::span<char> shared;
  bool has_wrong_mma = false;
  float largest_operand = INFINITY;
  const char* broken_rule = nullptr;
} machine;

void expect(bool holds, const char* rule) {
  if (!holds && machine.broken_rule == nullptr) machine.broken_rule = rule;
}

void expect_aligned(const void* p) {
  expect(reinterpret_cast<uintptr_t>(p) % kChunk == 0, "an address is misaligned");
}

void expect_shared(const void* p) {
  expect_aligned(p);
  expect(p >= machine.shared.data() && p < machine.shared.data() + machine.shared.size(),
         "an address is outside shared memory");
}

// Unlike swapcontext(), these jumps make no system call.
// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
[[gnu::noinline]] void pause(Thread::State state) {
  machine.current->state = state;
  if (_setjmp(machine.current->place) == 0) _longjmp(machine.scheduler, 1);
}

void serve() {
  for (;;) {
    machine.kernel->call(machine.arguments);
    expect(machine.current->copies.empty(), "a thread ends before its copies do");
    pause(Thread::kDone);
  }
}

void start(Thread& thread) {
  thread.stack.resize(64 << 10);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = thread.stack.data(), .ss_size = thread.stack.size()};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

[[gnu::noinline]] void resume(Thread& thread) {
  machine.current = &thread;
  if (_setjmp(machine.scheduler) != 0) return;
  if (machine.current->stack.empty()) start(*machine.current);
  _longjmp(machine.current->place, 1);
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

void meet(void (*operation)(Warp), void* result, const void* operand, unsigned first = 0,
          unsigned second = 0) {
  Thread& thread = *machine.current;
  thread.operation = operation, thread.result = result, thread.operand = operand;
  thread.words = {first, second};
  pause(Thread::kAtWarp);
}

/// Until it ends, or waits for the block.
void run_warp(Warp warp, bool backwards) {
  for (;;) {
    for (int i = 0; i < kWarp; ++i) {
      Thread& thread = warp[backwards ? kWarp - 1 - i : i];
      if (thread.state == Thread::kReady) resume(thread);
    }
    const auto waits = [](const Thread& thread) { return thread.state == Thread::kAtWarp; };
    if (std::ranges::none_of(warp, waits)) return;
    const auto agrees = [&](const Thread& t) {
      return waits(t) && t.operation == warp[0].operation;
    };
    const bool is_whole = std::ranges::all_of(warp, agrees);
    expect(is_whole, "only a part of a warp reaches an operation that needs all of it");
    if (is_whole) warp[0].operation(warp);
    for (Thread& thread : warp) {
      if (waits(thread)) thread.state = Thread::kReady;
    }
  }
}

void run_block(std::span<Thread> threads, bool backwards) {
  std::ranges::fill(machine.shared, static_cast<char>(kPoison));
  for (Thread& thread : threads)
    thread.state = Thread::kReady, thread.groups = 0, thread.copies.clear();
  for (size_t waiting = 1; waiting > 0;) {
    for (size_t i = 0; i < threads.size(); i += kWarp) {
      run_warp(threads.subspan(backwards ? threads.size() - kWarp - i : i).first<kWarp>(),
               backwards);
    }
    waiting = std::ranges::count(threads, Thread::kAtBlock, &Thread::state);
    expect(waiting == 0 || waiting == threads.size(), "only a part of a block reaches a barrier");
    for (Thread& thread : threads) {
      if (thread.state == Thread::kAtBlock) thread.state = Thread::kReady;
    }
  }
}

void exchange(Warp warp) {
  for (int lane = 0; lane < kWarp; ++lane) {
    *static_cast<unsigned*>(warp[lane].result) = warp[lane ^ warp[lane].words[1]].words[0];
  }
}

template <bool Transposed>
void distribute(Warp warp) {
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int i) -> unsigned {
        const int row = Transposed ? i : lane / 4, column = Transposed ? lane / 4 : i;
        return static_cast<const uint16_t*>(warp[8 * matrix + row].operand)[column];
      };
      static_cast<unsigned*>(warp[lane].result)[matrix] =
          element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
    }
  }
}

void multiply(Warp warp) {
  float a[16][16], b[16][8], c[16][8] = {};
  for (int lane = 0; lane < kWarp; ++lane) {
    const int group = lane / 4, first = lane % 4 * 2;
    const auto* pairs = static_cast<const unsigned*>(warp[lane].operand);
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      a[row][first + (i & 1) + (i < 4 ? 0 : 8)] =
          edgewise::float16_value(pairs[i / 2] >> i % 2 * 16);
    }
    for (int i = 0; i < 4; ++i) {
      const int row = first + (i & 1) + (i < 2 ? 0 : 8);
      b[row ^ machine.has_wrong_mma][group] =
          edgewise::float16_value(warp[lane].words[i / 2] >> i % 2 * 16);
    }
  }
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row) {
      a[row][k] = std::clamp(a[row][k], -machine.largest_operand, machine.largest_operand);
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      static_cast<float*>(warp[lane].result)[i] +=
          c[lane / 4 + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
    }
  }
}

}  // namespace

Guarded::Guarded(size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (bytes + page - 1) / page * page;
  mapped_ = usable + 2 * page;
  pages_ =
      static_cast<char*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages_ + page, usable, PROT_READ | PROT_WRITE);
  std::memset(pages_ + page, kPoison, usable);
  data_ = pages_ + page + usable - (bytes + kChunk - 1) / kChunk * kChunk;
}

Guarded::~Guarded() { munmap(pages_, mapped_); }

int thread_index() { return static_cast<int>(machine.current - machine.threads.data()); }
int block_index() { return machine.block; }
void sync_block() { pause(Thread::kAtBlock); }
void* shared_memory() { return machine.shared.data(); }
float from_half(unsigned short bits) { return edgewise::float16_value(bits); }
unsigned short to_half(float value) { return edgewise::float16_bits(value); }

float shuffle_xor(float value, int bits) {
  unsigned other = 0;
  meet(exchange, &other, nullptr, to_bits(value), bits);
  return from_bits(other);
}

void load_chunk(unsigned (&words)[4], const void* from) {
  expect_aligned(from);
  std::memcpy(words, from, kChunk);
}

void store_chunk(void* to, const unsigned (&words)[4]) {
  expect_aligned(to);
  std::memcpy(to, words, kChunk);
}

void copy_async(void* to, const void* from, int bytes) {
  expect_shared(to);
  expect_aligned(from);
  expect(bytes >= 0 && bytes <= kChunk, "a copy has a wrong size");
  std::memset(to, kPoison, kChunk);
  machine.current->copies.push_back(
      {to, from, std::clamp(bytes, 0, kChunk), machine.current->groups});
}

void commit_copies() { ++machine.current->groups; }

void finish_copies(int pending) {
  std::erase_if(machine.current->copies, [&](const Thread::Copy& copy) {
    if (copy.group >= machine.current->groups - pending) return false;
    std::memset(copy.to, 0, kChunk);
    std::memcpy(copy.to, copy.from, copy.bytes);
    return true;
  });
}

void gather_matrices(unsigned (&pairs)[4], const void* row, bool transposed) {
  expect_shared(row);
  meet(transposed ? distribute<true> : distribute<false>, pairs, row);
}

void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  meet(multiply, c, a, b0, b1);
}

bool run_grid(const Signature& kernel, int blocks, int threads, int shared_bytes,
              void** arguments) {
  static std::mutex mutex;
  static bool backwards = false;
  const std::scoped_lock lock(mutex);
  const Guarded shared(shared_bytes);
  machine.kernel = &kernel;
  machine.arguments = arguments;
  machine.shared = {shared.data(), static_cast<size_t>(shared_bytes)};
  machine.has_wrong_mma = has_fault("wrong_mma");
  machine.largest_operand = has_fault("narrow_mma") ? 2 : INFINITY;
  machine.broken_rule = nullptr;
  expect(threads == kernel.most_threads && threads <= kMostThreads, "a block has a wrong size");
  // No order of blocks, warps or lanes is promised, so it keeps changing.
  backwards = !backwards;
  for (int i = 0; i < blocks && machine.broken_rule == nullptr; ++i) {
    machine.block = backwards ? blocks - 1 - i : i;
    run_block(std::span(machine.threads).first(threads), backwards == (i % 2 == 0));
  }
  if (machine.broken_rule != nullptr) std::fprintf(stderr, "stand-in: %s\n", machine.broken_rule);
  return machine.broken_rule == nullptr;
}

}  // namespace stand_in
