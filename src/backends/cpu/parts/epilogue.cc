#include "backends/cpu/parts/epilogue.h"

#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {
namespace {

struct Entry {
  OpKind op;
  Unary unary;
  double operations;
};

// clang-format off
constexpr Entry kEntries[] = {
    {Op::kAbs,         Unary::kAbs,          2},
    {Op::kClip,        Unary::kClip,         2},
    {Op::kCos,         Unary::kCos,         24},
    {Op::kElu,         Unary::kElu,         22},
    {Op::kErf,         Unary::kErf,         22},
    {Op::kExp,         Unary::kExp,         12},
    {Op::kGelu,        Unary::kGelu,        16},
    {Op::kGeluTanh,    Unary::kGeluTanh,    15},
    {Op::kHardSigmoid, Unary::kHardSigmoid,  3},
    {Op::kHardSwish,   Unary::kHardSwish,    4},
    {Op::kLeakyRelu,   Unary::kLeakyRelu,    3},
    {Op::kLog,         Unary::kLog,         28},
    {Op::kMish,        Unary::kMish,        20},
    {Op::kReciprocal,  Unary::kReciprocal,   8},
    {Op::kSigmoid,     Unary::kSigmoid,     10},
    {Op::kSilu,        Unary::kSilu,        11},
    {Op::kSin,         Unary::kSin,         24},
    {Op::kSoftplus,    Unary::kSoftplus,    28},
    {Op::kSqrt,        Unary::kSqrt,        10},
    {Op::kTanh,        Unary::kTanh,        18},
};
// clang-format on

}  // namespace

std::optional<Epilogue> Epilogue::of(const Activation& activation) {
  Epilogue epilogue;
  if (!activation) return epilogue;
  const Entry* entry = std::ranges::find(kEntries, activation.kind, &Entry::op);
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
