#include "backends/opencl/family.h"

#include "base/error.h"

namespace edgewise::opencl {

std::span<const Family> families() {
  static const Family table[] = {
      {.name = "generic",
       .tiles = {{4, 4}, {4, 8}, {8, 8}, {1, 4}},
       .groups = {{8, 8}, {16, 4}, {4, 16}, {16, 8}, {16, 16}, {32, 4}},
       .operations_per_nanosecond = 300,
       .buffer_load = 2,
       .bytes_per_nanosecond = 25,
       .launch_nanoseconds = 10'000,
       .transfer_nanoseconds = 150'000},
      // Wide waves, many registers, and a first-level cache that only images pass through.
      {.name = "adreno",
       .tiles = {{4, 4}, {4, 8}, {8, 4}, {1, 4}},
       .groups = {{8, 16}, {16, 8}, {4, 32}, {32, 4}, {8, 8}, {16, 16}},
       .operations_per_nanosecond = 400,
       .buffer_load = 3,
       .image_load = 1.5,
       .bytes_per_nanosecond = 25,
       .launch_nanoseconds = 10'000,
       .transfer_nanoseconds = 200'000},
      // Narrow warps, and half as many of them once a kernel needs more than 32 registers.
      {.name = "mali",
       .tiles = {{4, 4}, {2, 4}, {2, 8}, {1, 4}},
       .groups = {{4, 16}, {8, 8}, {16, 4}, {4, 4}, {4, 8}, {8, 16}},
       .operations_per_nanosecond = 250,
       .buffer_load = 2,
       .image_load = 2.5,
       .bytes_per_nanosecond = 20,
       .launch_nanoseconds = 20'000,
       .transfer_nanoseconds = 300'000},
      {.name = "cpu",
       .serial = true,
       .lanes = 16,
       .tiles = {{6, 16}, {8, 8}},
       .groups = {{1, 16}, {4, 4}, {1, 64}},
       .operations_per_nanosecond = 80,
       .busy_items = 32,
       .buffer_load = 1.5,
       .bytes_per_nanosecond = 20,
       .launch_nanoseconds = 20'000,
       .transfer_nanoseconds = 50'000},
  };
  return table;
}

const Family& find_family(std::string_view name) {
  std::string known;
  for (const Family& family : families()) {
    if (name.empty() || family.name == name) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.name);
  }
  fail<InputError>("there is no family of GPUs '{}'; choose one of {}", name, known);
}

}  // namespace edgewise::opencl
