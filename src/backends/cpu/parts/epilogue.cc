#include "backends/cpu/parts/epilogue.h"

#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {
namespace {

struct Entry {
  std::string_view op;
  Unary unary;
  double operations;
};

// clang-format off
constexpr Entry kEntries[] = {
    {"Abs",         Unary::kAbs,          2},
    {"Clip",        Unary::kClip,         2},
    {"Elu",         Unary::kElu,         22},
    {"Erf",         Unary::kErf,         22},
    {"Exp",         Unary::kExp,         12},
    {"Gelu",        Unary::kGelu,        16},
    {"GeluTanh",    Unary::kGeluTanh,    15},
    {"HardSigmoid", Unary::kHardSigmoid,  3},
    {"HardSwish",   Unary::kHardSwish,    4},
    {"LeakyRelu",   Unary::kLeakyRelu,    3},
    {"Log",         Unary::kLog,         28},
    {"Mish",        Unary::kMish,        20},
    {"Reciprocal",  Unary::kReciprocal,   8},
    {"Sigmoid",     Unary::kSigmoid,     10},
    {"Silu",        Unary::kSilu,        11},
    {"Softplus",    Unary::kSoftplus,    28},
    {"Sqrt",        Unary::kSqrt,        10},
    {"Tanh",        Unary::kTanh,        18},
};
// clang-format on

}  // namespace

std::optional<Epilogue> Epilogue::of(const Activation& activation) {
  Epilogue epilogue;
  if (!activation) return epilogue;
  const Entry* entry = std::ranges::find(kEntries, activation.op, &Entry::op);
  if (entry == std::end(kEntries)) return std::nullopt;
  epilogue.unary_ = entry->unary;
  epilogue.alpha_ = static_cast<float>(activation.alpha);
  epilogue.beta_ = static_cast<float>(activation.beta);
  if (entry->unary == Unary::kClip) epilogue.clamp_ = {true, epilogue.alpha_, epilogue.beta_};
  epilogue.operations_ = entry->operations;
  return epilogue;
}

void Epilogue::finish_strided(const Microkernels& micro, float* first, int64_t count,
                              int64_t stride, int64_t columns) const {
  if (!has_pass()) return;
  if (stride == columns) return finish(micro, &first, 1, 0, count * columns);
  for_each_block({0, count}, kMaxRows, 1, [&](const Range& part) {
    RowTable<float> rows;
    list_rows(rows.data(), first + part.first * stride, stride, part.count);
    finish(micro, rows.data(), part.count, 0, columns);
  });
}

}  // namespace edgewise::cpu
