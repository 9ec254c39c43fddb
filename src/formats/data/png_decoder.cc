#include <png.h>

#include <cstring>
#include <span>

#include "formats/data/decoders.h"
#include "formats/data/exif.h"

namespace edgewise {
namespace {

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
    require(info_ != nullptr, "out of memory");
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

Image decode_png(const Bytes& file) { return PngDecoder(file).decode(); }

}  // namespace edgewise
