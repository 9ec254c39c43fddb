// The decoders are here and not in the library, which thus needs neither libjpeg nor libpng.
#pragma once

#include "edgewise/file.h"
#include "edgewise/image.h"

namespace edgewise::cli {

// These go by how a file starts.
inline bool is_jpeg(std::string_view file) { return file.starts_with("\xFF\xD8\xFF"); }
inline bool is_image(std::string_view file) { return is_jpeg(file) || file.starts_with("\x89PNG"); }

/// Decodes a JPEG or PNG to upright RGB. Alpha is dropped. Throws if the file is damaged.
Image decode_image(const Bytes& file);

}  // namespace edgewise::cli
