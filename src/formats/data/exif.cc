#include "formats/data/exif.h"

#include <utility>

namespace edgewise {
namespace {

/// The value of the Orientation tag, from 1 to 8; 0 if there is none.
uint64_t orientation_of(std::span<const uint8_t> exif) {
  constexpr uint64_t kOrientationTag = 0x0112;
  constexpr uint64_t kEntryBytes = 12;
  const bool big_endian = !exif.empty() && exif[0] == 'M';
  const auto number = [&](uint64_t offset, uint64_t bytes) {
    uint64_t value = 0;
    if (offset + bytes > exif.size()) return value;
    for (uint64_t i = 0; i < bytes; ++i) {
      value = value << 8 | exif[offset + (big_endian ? i : bytes - 1 - i)];
    }
    return value;
  };

  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0, count = number(directory, 2); i < count; ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 0;
}

}  // namespace

Image upright(const Image& stored, std::span<const uint8_t> exif) {
  const uint64_t orientation = orientation_of(exif);
  if (orientation < 2 || orientation > 8) return stored;

  Shape shape = stored.pixels().shape();
  Dims strides = row_major_strides(shape);
  int64_t offset = 0;
  const auto mirror = [&](size_t axis) {
    offset += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  };
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  if (orientation % 4 == 3 || orientation % 4 == 0) mirror(0);
  if (orientation % 4 == 2 || orientation % 4 == 3) mirror(1);
  return Image(stored.pixels().view(shape, Layout::strided(shape, strides, offset)));
}

}  // namespace edgewise
