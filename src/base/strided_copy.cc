#include "base/strided_copy.h"

#include <cstdlib>
#include <cstring>

namespace edgewise {
namespace {

using Quad = uint32_t __attribute__((vector_size(16)));

Quad zip_low(Quad a, Quad b) { return Quad{a[0], b[0], a[1], b[1]}; }
Quad zip_high(Quad a, Quad b) { return Quad{a[2], b[2], a[3], b[3]}; }

void transpose_4x4(char* to, int64_t to_pitch, const char* from, int64_t from_pitch) {
  std::array<Quad, 4> q{};
  for (int i = 0; i < 4; ++i) std::memcpy(&q[i], from + i * from_pitch, sizeof(Quad));
  for (int round = 0; round < 2; ++round) {
    q = {zip_low(q[0], q[2]), zip_high(q[0], q[2]), zip_low(q[1], q[3]), zip_high(q[1], q[3])};
  }
  for (int i = 0; i < 4; ++i) std::memcpy(to + i * to_pitch, &q[i], sizeof(Quad));
}

template <int64_t Size>
void copy_elements(char* to, const char* from, Loop outer, Loop inner) {
  if (inner.extent < 8 && outer.extent > inner.extent) std::swap(outer, inner);
  for (int64_t i = 0; i < outer.extent; ++i) {
    char* out = to + i * outer.strides[0] * Size;
    const char* in = from + i * outer.strides[1] * Size;
#pragma GCC unroll 4
    for (int64_t j = 0; j < inner.extent; ++j) {
      std::memcpy(out + j * inner.strides[0] * Size, in + j * inner.strides[1] * Size, Size);
    }
  }
}

/// For 4-byte elements that are adjacent along `columns` in `to` and along `rows` in `from`.
void transpose(char* to, const char* from, const Loop& rows, const Loop& columns) {
  constexpr int64_t kSize = 4;
  constexpr int64_t kTile = 16;  // One cache line.
  const int64_t to_pitch = rows.strides[0] * kSize;
  const int64_t from_pitch = columns.strides[1] * kSize;
  const int64_t height = rows.extent / 4 * 4;
  const int64_t width = columns.extent / 4 * 4;
  for (int64_t top = 0; top < height; top += kTile) {
    for (int64_t j = 0; j < width; j += 4) {
      // There are too many streams here for the processor to foresee them.
      for (int64_t k = j; k < j + 4; ++k)
        __builtin_prefetch(from + k * from_pitch + (top + 2 * kTile) * kSize);
      for (int64_t i = top; i < std::min(top + kTile, height); i += 4) {
        transpose_4x4(to + i * to_pitch + j * kSize, to_pitch, from + j * from_pitch + i * kSize,
                      from_pitch);
      }
    }
  }
  if (width < columns.extent) {
    copy_elements<kSize>(to + width * kSize, from + width * from_pitch, {height, rows.strides},
                         {columns.extent - width, columns.strides});
  }
  if (height < rows.extent) {
    copy_elements<kSize>(to + height * to_pitch, from + height * kSize,
                         {rows.extent - height, rows.strides}, columns);
  }
}

}  // namespace

void copy_block(void* to, const void* from, size_t element_size, const Loop& rows,
                const Loop& columns) {
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  const auto size = static_cast<int64_t>(element_size);
  if (columns.strides[0] == 1 && columns.strides[1] == 1 && columns.extent * size >= 16) {
    for (int64_t i = 0; i < rows.extent; ++i) {
      std::memcpy(out + i * rows.strides[0] * size, in + i * rows.strides[1] * size,
                  columns.extent * size);
    }
  } else if (size == 4 && columns.strides[0] == 1 && rows.strides[1] == 1) {
    transpose(out, in, rows, columns);
  } else if (size == 4) {
    copy_elements<4>(out, in, rows, columns);
  } else if (size == 8) {
    copy_elements<8>(out, in, rows, columns);
  } else if (size == 2) {
    copy_elements<2>(out, in, rows, columns);
  } else {
    copy_elements<1>(out, in, rows, columns);
  }
}

BlockedCopy::BlockedCopy(const LoopNest& nest) : blocks(nest) {
  auto& loops = blocks.loops;
  for (size_t i = loops.size(); i-- > 0;) {
    const bool broadcast_on_both_sides = loops[i].strides[0] == 0 && loops[i].extent > 0;
    if (broadcast_on_both_sides) loops.erase(i);
  }
  columns = blocks.take_innermost();
  if (std::abs(columns.strides[1]) > 1) {
    Loop* along_source = std::find_if(loops.begin(), loops.end(),
                                      [](const Loop& loop) { return loop.strides[1] == 1; });
    if (along_source != loops.end()) std::rotate(along_source, along_source + 1, loops.end());
  }
  rows = blocks.take_innermost();
}

void copy_strided(void* to, const Layout& to_layout, const void* from, const Layout& from_layout,
                  size_t element_size) {
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  const auto size = static_cast<int64_t>(element_size);
  const int64_t count = to_layout.count();
  const std::optional<LoopNest> nest = LoopNest::over(std::array{to_layout, from_layout});
  if (!nest || count == 0) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(out + to_layout.at(i) * size, in + from_layout.at(i) * size, size);
    }
    return;
  }
  const BlockedCopy copy(*nest);
  for (int64_t block = 0, blocks = copy.blocks.count(); block < blocks; ++block) {
    const Positions at = copy.blocks.at(block);
    copy_block(out + at[0] * size, in + at[1] * size, element_size, copy.rows, copy.columns);
  }
}

}  // namespace edgewise
