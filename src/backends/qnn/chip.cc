#include "backends/qnn/chip.h"

#include <array>
#include <cstdio>
#include <cstdlib>

namespace edgewise::qnn {
namespace {

struct Chip {
  long id;
  const char* name;
};

// The file `machine` is no help: mainline Linux writes "SM8650" there, and Android's kernels a code
// name such as "PINEAPPLE". The numbers are those of Linux's dt-bindings/arm/qcom,ids.h, and of the
// variants that Qualcomm's device trees and init.qti.qcv.sh give the same code name.
constexpr Chip kChips[] = {{519, "sm8550"}, {536, "sm8550"}, {600, "sm8550"}, {601, "sm8550"},
                           {603, "sm8550"}, {604, "sm8550"}, {557, "sm8650"}, {577, "sm8650"},
                           {618, "sm8750"}, {639, "sm8750"}};

}  // namespace

std::string chip_name(const std::string& folder) {
  std::array<char, 16> text{};
  if (std::FILE* file = std::fopen((folder + "/soc_id").c_str(), "re")) {
    text[std::fread(text.data(), 1, text.size() - 1, file)] = '\0';
    std::fclose(file);
  }
  const long id = std::strtol(text.data(), nullptr, 10);
  for (const Chip& chip : kChips) {
    if (chip.id == id) return chip.name;
  }
  return id > 0 ? "soc" + std::to_string(id) : "";
}

}  // namespace edgewise::qnn
