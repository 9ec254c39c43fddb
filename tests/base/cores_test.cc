#include "base/cores.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <numeric>

#include "edgewise/session.h"
#include "formats/data/file_testing.h"
#include "support/folder.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum PerfProfile::Cores;

std::vector<int> cores_of(PerfProfile::Cores kind, const std::string& file,
                          const std::vector<int>& speeds,
                          const std::vector<std::string>& midrs = {}) {
  const Folder folder;
  std::vector<int> cpus(speeds.size());
  std::iota(cpus.begin(), cpus.end(), 0);
  for (const int cpu : cpus) {
    const auto write = [&](const std::string& name, const std::string& text) {
      const std::string path = "cpu" + std::to_string(cpu) + '/' + name;
      std::filesystem::create_directories((folder / path).parent_path());
      folder.write(path, text + '\n');
    };
    write(file, std::to_string(speeds[cpu]));
    if (!midrs.empty()) write("regs/identification/midr_el1", "0x00000000" + midrs[cpu]);
  }
  return cores_of_kind(kind, cpus, folder.path());
}

TEST(Cores, AreLittleIfTheyAreFarSlower) {
  for (const std::string file : {"cpu_capacity", "cpufreq/cpuinfo_max_freq"}) {
    const std::vector<int> speeds = {380, 380, 870, 870, 1024};
    EXPECT_THAT(cores_of(kLittle, file, speeds), ElementsAre(0, 1));
    EXPECT_THAT(cores_of(kBig, file, speeds), ElementsAre(2, 3, 4));
    EXPECT_THAT(cores_of(kAny, file, speeds), IsEmpty());
  }
}

TEST(Cores, AreLittleIfTheyAreInOrderBesideOthers) {
  const std::string a55 = "412fd050", a76 = "414fd0b0", clocks = "cpufreq/cpuinfo_max_freq";
  EXPECT_THAT(cores_of(kBig, clocks, {1800, 1800, 2256, 2352}, {a55, a55, a76, a76}),
              ElementsAre(2, 3));
  EXPECT_THAT(cores_of(kLittle, "nothing", {0, 0, 0}, {a55, a76, a76}), ElementsAre(0));
  EXPECT_THAT(cores_of(kBig, clocks, {1400, 1800}, {a55, a55}), IsEmpty());
}

TEST(Cores, AreAllBigOnTheSm8750) {
  const std::vector<std::string> oryons(8, "513f0014");
  const std::vector<int> clocks = {3532, 3532, 3532, 3532, 3532, 3532, 4320, 4320};
  for (const auto kind : {kBig, kLittle}) {
    EXPECT_THAT(cores_of(kind, "cpufreq/cpuinfo_max_freq", clocks, oryons), IsEmpty());
  }
}

TEST(Cores, AreOfNoKindIfTheyAreAlikeOrUnknown) {
  for (const auto kind : {kBig, kLittle}) {
    EXPECT_THAT(cores_of(kind, "cpu_capacity", {1000, 1024}), IsEmpty());
    EXPECT_THAT(cores_of(kind, "something_else", {380, 1024}), IsEmpty());
  }
}

TEST(Cores, HoldAPoolsThreadsForTheLengthOfARun) {
  const int before = available_cpus();
  ThreadPool pool(2, {.cpus = {sched_getcpu()}});
  std::array<std::atomic<int>, 2> allowed{};
  pool.run([&](int thread) {
    allowed[thread] = available_cpus();
    while (allowed[1] == 0) std::this_thread::yield();
  });
  EXPECT_EQ(allowed[0], 1);
  EXPECT_EQ(allowed[1], 1);
  EXPECT_EQ(available_cpus(), before);
}

TEST(PerfProfiles, DifferFromEachOther) {
  std::vector<PerfProfile> profiles;
  for (const std::string& name : perf_profile_names()) profiles.push_back(find_perf_profile(name));
  for (const PerfProfile& a : profiles) {
    const auto is_alike = [&](const PerfProfile& b) {
      return std::tie(a.cores, a.cores_per_thread, a.spin, a.gpu) ==
             std::tie(b.cores, b.cores_per_thread, b.spin, b.gpu);
    };
    EXPECT_EQ(std::ranges::count_if(profiles, is_alike), 1) << a.name;
  }
}

TEST(PerfProfiles, SetTheThreadsUnlessTheCallerDoes) {
  EXPECT_EQ(Threading(find_perf_profile(""), 0).count, available_cpus());
  EXPECT_EQ(Threading(find_perf_profile("balanced"), 0).count, std::max(available_cpus() / 2, 1));
  EXPECT_EQ(Threading(find_perf_profile("extreme_power_saver"), 0).count, 1);
  EXPECT_EQ(Threading(find_perf_profile("extreme_power_saver"), 3).count, 3);
  EXPECT_GT(Threading(find_perf_profile("burst"), 0).workers.spin, WorkerOptions().spin);
  EXPECT_TRUE(is_refused("use one of burst", [] { find_perf_profile("turbo"); }));
}

}  // namespace
}  // namespace edgewise::testing
