#include "backends/cpu/parts/operands.h"

#include "backends/cpu/parts/cost.h"
#include "base/strided_copy.h"

namespace edgewise::cpu {
namespace {

bool is_straight(const Loop& columns) {
  return columns.strides[0] == 1 && columns.strides[1] == 1 && columns.extent > 2;
}

bool is_three_planes(const Loop& rows, const Loop& columns) {
  return columns.extent == 3 && rows.strides[0] == 3;
}

bool is_transpose(const Isa& isa, const Loop& rows, const Loop& columns) {
  return columns.strides[0] == 1 && rows.strides[1] == 1 &&
         (is_three_planes(rows, columns) ||
          std::min(rows.extent, columns.extent) > std::max(isa.lanes / 4, 2));
}

}  // namespace

void move_block(const Isa& isa, float* to, const float* from, const Loop& rows,
                const Loop& columns) {
  if (is_straight(columns)) {
    const bool dense = rows.strides[0] == columns.extent && rows.strides[1] == columns.extent;
    isa.micro->copy({from, rows.strides[1], to, rows.strides[0], dense ? 1 : rows.extent,
                     columns.extent * (dense ? rows.extent : 1)});
  } else if (is_transpose(isa, rows, columns)) {
    isa.micro->transpose(
        {from, columns.strides[1], to, rows.strides[0], rows.extent, columns.extent});
  } else {
    copy_block(to, from, sizeof(float), rows, columns);
  }
}

double move_cycles(const Isa& isa, const Loop& rows, const Loop& columns) {
  constexpr double kCall = 30;
  if (is_straight(columns)) return kCall + row_cycles(isa, rows.extent, columns.extent, 2);
  if (is_transpose(isa, rows, columns)) {
    if (is_three_planes(rows, columns)) return kCall + row_cycles(isa, 1, 3 * rows.extent, 5);
    return kCall + row_cycles(isa, round_up(rows.extent, isa.lanes), columns.extent, 8);
  }
  return kCall + static_cast<double>(rows.extent * columns.extent);
}

}  // namespace edgewise::cpu
