// Which CPUs a thread runs on. Only Linux and Android are asked; elsewhere the system decides.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace edgewise::platform {

/// Those of the calling thread. Empty if they are unknown.
std::vector<int> allowed_cpus();

/// Keeps the calling thread on some CPUs while it lives. An empty list changes nothing.
class Affinity {
 public:
  explicit Affinity(const std::vector<int>& cpus);
  Affinity(const Affinity&) = delete;
  Affinity& operator=(const Affinity&) = delete;
  ~Affinity();

 private:
  [[maybe_unused]] std::array<uint64_t, 16> before_;  ///< A bit for each CPU.
  [[maybe_unused]] bool is_set_ = false;
};

}  // namespace edgewise::platform
