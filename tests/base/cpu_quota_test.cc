#include "base/cores.h"

#include <gtest/gtest.h>

#include <map>

#include "support/folder.h"

namespace edgewise::testing {
namespace {

/// `groups` is /proc/self/cgroup, and `files` are under /sys/fs/cgroup.
std::optional<int> quota_with(const std::string& groups,
                              const std::map<std::string, std::string>& files) {
  const Folder root;
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    root.write(path, text + '\n');
  };
  write("proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  return cpu_quota(root.path());
}

TEST(CpuQuota, IsTheLeastOfTheGroupAndThoseAboveIt) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(quota_with("0::/a/b", {{"a/cpu.max", "300000 100000"}, {"a/b/cpu.max", "max 100000"}}),
            3);
  EXPECT_EQ(quota_with("0::/a/b", {{"a/cpu.max", "800 100"}, {"a/b/cpu.max", "400 100"}}), 4);
}

TEST(CpuQuota, CountsWholeCpusButAtLeastOne) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "250000 100000"}}), 2);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "50000 100000"}}), 1);
}

TEST(CpuQuota, IsFoundInAContainerOfVersionOne) {
  EXPECT_EQ(quota_with("5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f\n0::/",
                       {{"cpu/cpu.cfs_quota_us", "300000"}, {"cpu/cpu.cfs_period_us", "100000"}}),
            3);
}

TEST(CpuQuota, MayBeAbsent) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(
      quota_with("4:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100"}}),
      std::nullopt);
  EXPECT_EQ(quota_with("", {}), std::nullopt);
}

}  // namespace
}  // namespace edgewise::testing
