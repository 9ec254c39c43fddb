#include <array>
#include <cstdio>  // libjpeg's headers need it first.
#include <span>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "formats/data/decoders.h"
#include "formats/data/exif.h"

namespace edgewise {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
/// Each scan of a progressive file is a pass over the whole picture. Encoders write about ten.
constexpr int kMaxScans = 500;

/// libjpeg only warns about missing or corrupt data, and makes up the pixels. These are the
/// warnings about quirks of cameras, which leave the picture whole.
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

}  // namespace

Image decode_jpeg(const Bytes& file) { return JpegDecoder().decode(file); }

}  // namespace edgewise
