#include "image_file.h"

#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>  // libjpeg's headers need it first.
#include <cstring>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "files/errors.h"

namespace edgewise::cli {
namespace {

/// Carries an error out of a C library, through which no exception may pass.
class ErrorTrap {
 public:
  /// Calls `body` and throws if it raises. `body` must hold nothing with a destructor while it
  /// calls the library.
  template <typename Body>
  void guard(std::string_view context, const Body& body) {
    if (setjmp(target_) != 0) fail("{}: {}", context, message_.data());
    body();
  }

  [[noreturn]] void raise(const char* message) {
    std::snprintf(message_.data(), message_.size(), "%s", message);
    std::longjmp(target_, 1);
  }

 private:
  std::jmp_buf target_{};
  std::array<char, 256> message_{};
};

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

/// Turns and mirrors an RGB image as its EXIF block, which starts at the TIFF header, asks. Like an
/// image viewer, it ignores a block that it cannot read.
Image upright(const Image& stored, std::span<const uint8_t> exif) {
  const uint64_t orientation = orientation_of(exif);
  if (orientation < 2 || orientation > 8) return stored;
  const bool swaps = orientation >= 5;
  const bool flips_y = orientation % 4 == 3 || orientation % 4 == 0;
  const bool flips_x = orientation % 4 == 2 || orientation % 4 == 3;

  Image image(swaps ? ImageSize{stored.height(), stored.width()} : stored.size(), 3);
  for (int64_t y = 0; y < image.height(); ++y) {
    for (int64_t x = 0; x < image.width(); ++x) {
      int64_t row = flips_y ? image.height() - 1 - y : y;
      int64_t column = flips_x ? image.width() - 1 - x : x;
      if (swaps) std::swap(row, column);
      std::memcpy(image.row(y) + 3 * x, stored.row(row) + 3 * column, 3);
    }
  }
  return image;
}

constexpr int kExifMarker = JPEG_APP0 + 1;
/// Each scan of a progressive file is a pass over the whole image. Encoders write about ten.
constexpr int kMaxScans = 500;

/// libjpeg only warns about missing or corrupt data, and makes up the pixels. These are the
/// warnings about quirks of cameras, which leave the image whole.
bool is_harmless(const jpeg_decompress_struct& jpeg) {
  constexpr int kMaxPaddingBytes = 8;
  switch (jpeg.err->msg_code) {
    case JWRN_ADOBE_XFORM:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
      return true;
    case JWRN_EXTRANEOUS_DATA:  // Much data left over from a scan means it was misread.
      return jpeg.input_scan_number == 0 || jpeg.err->msg_parm.i[0] <= kMaxPaddingBytes;
    default:
      return false;
  }
}

Image cmyk_to_rgb(const Image& cmyk, bool inverted) {
  const auto light = [&](uint8_t stored) { return inverted ? stored : 255 - stored; };
  Image rgb(cmyk.size(), 3);
  const uint8_t* from = cmyk.row(0);
  uint8_t* to = rgb.row(0);
  for (int64_t left = cmyk.width() * cmyk.height(); left > 0; --left, from += 4, to += 3) {
    for (int c = 0; c < 3; ++c) to[c] = (light(from[c]) * light(from[3]) + 127) / 255;
  }
  return rgb;
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.client_data = this;
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Image decode(const Bytes& file) {
    constexpr std::string_view kContext = "the JPEG is truncated, corrupt or unsupported";
    trap_.guard(kContext, [&] { read_header(file); });
    const bool cmyk = jpeg_.out_color_space == JCS_CMYK;
    if (!cmyk) jpeg_.out_color_space = JCS_RGB;
    Image image({jpeg_.image_width, jpeg_.image_height}, cmyk ? 4 : 3);
    trap_.guard(kContext, [&] { read_pixels(image); });
    // Adobe's programs store CMYK inverted, and everyone who writes their marker follows them.
    return upright(cmyk ? cmyk_to_rgb(image, jpeg_.saw_Adobe_marker != 0) : image, exif());
  }

 private:
  static JpegDecoder& owner(j_common_ptr jpeg) {
    return *static_cast<JpegDecoder*>(jpeg->client_data);
  }

  static void on_error(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    jpeg->err->format_message(jpeg, message.data());
    owner(jpeg).trap_.raise(message.data());
  }

  static void on_message(j_common_ptr jpeg, int level) {
    const bool warning = level < 0;
    if (warning && !is_harmless(owner(jpeg).jpeg_)) on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    JpegDecoder& decoder = owner(jpeg);
    if (decoder.jpeg_.input_scan_number > kMaxScans) decoder.trap_.raise("too many scans");
  }

  void read_header(const Bytes& file) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data.get()), file.size);
    jpeg_save_markers(&jpeg_, kExifMarker, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
  }

  void read_pixels(const Image& image) {
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = image.row(jpeg_.output_scanline);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    // Unlike jpeg_finish_decompress, this checks the rest without freeing the saved markers.
    while (jpeg_input_complete(&jpeg_) == FALSE) jpeg_consume_input(&jpeg_);
  }

  std::span<const uint8_t> exif() const {
    constexpr std::string_view kPrefix("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view text(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (text.starts_with(kPrefix)) {
        return std::span(marker->data, marker->data_length).subspan(kPrefix.size());
      }
    }
    return {};
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  ErrorTrap trap_;
};

class PngDecoder {
 public:
  explicit PngDecoder(const Bytes& file) : unread_(file.span()) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image decode() {
    constexpr std::string_view kContext = "the PNG is truncated, corrupt or unsupported";
    trap_.guard(kContext, [&] { read_header(); });
    Image image({png_get_image_width(png_, info_), png_get_image_height(png_, info_)}, 3);
    trap_.guard(kContext, [&] { read_pixels(image); });
    return upright(image, exif());
  }

 private:
  static void on_error(png_structp png, const char* message) {
    static_cast<ErrorTrap*>(png_get_error_ptr(png))->raise(message);
  }

  /// Warnings are about metadata, such as colour profiles, that we do not use.
  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  static void on_read(png_structp png, png_bytep to, size_t count) {
    std::span<const std::byte>& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file ends early");
    std::memcpy(to, unread.data(), count);
    unread = unread.subspan(count);
  }

  void read_header() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, &trap_, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, on_read);
    png_read_info(png_, info_);
  }

  void read_pixels(const Image& image) {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height(); ++y) png_read_row(png_, image.row(y), nullptr);
    }
    png_read_end(png_, info_);
  }

  std::span<const uint8_t> exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &size, &data);
    return {data, size};
  }

  std::span<const std::byte> unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  ErrorTrap trap_;
};

}  // namespace

Image decode_image(const Bytes& file) {
  return is_jpeg(file.text()) ? JpegDecoder().decode(file) : PngDecoder(file).decode();
}

}  // namespace edgewise::cli
