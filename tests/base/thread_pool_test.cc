#include "base/thread_pool.h"

#include "base/cores.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <ctime>

namespace edgewise {
namespace {

using namespace std::chrono_literals;

/// Runs work that ends when all threads have joined it, and says how often each did.
std::vector<int> gather(ThreadPool& pool) {
  std::vector<int> calls(pool.threads());
  std::atomic<int> arrived = 0;
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  pool.run([&](int index) {
    ++calls[index];
    ++arrived;
    while (arrived < pool.threads() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  });
  return calls;
}

TEST(ThreadPool, CallsEachThreadOnceWhetherItSpinsOrSleeps) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (const auto pause : {0ms, 0ms, 20ms}) {
      std::this_thread::sleep_for(pause);
      EXPECT_EQ(gather(pool), std::vector<int>(threads, 1));
    }
  }
}

TEST(ThreadPool, ReturnsOnlyWhenAllWorkIsDone) {
  ThreadPool pool(3);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> done(64);
    std::atomic<size_t> next = 0;
    pool.run([&](int) {
      for (size_t task = next++; task < done.size(); task = next++) ++done[task];
    });
    ASSERT_EQ(std::ranges::count(done, 1), 64);
  }
}

TEST(ThreadPool, UsesNoProcessorTimeWhileIdle) {
  ThreadPool pool(4);
  gather(pool);
  std::this_thread::sleep_for(50ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

#ifdef __linux__
TEST(ThreadPool, CountsOnlyTheCpusThatItMayUse) {
  int cpus = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0) cpus = available_cpus();
  }).join();
  EXPECT_EQ(cpus, 1);
}
#endif

}  // namespace
}  // namespace edgewise
