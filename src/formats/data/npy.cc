#include "formats/data/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/pages.h"

namespace edgewise {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;  // After the major and minor version.

/// NumPy's kind and size, such as "f4". It has none for bfloat16.
std::optional<std::string> type_code(DType dtype) {
  if (dtype == DType::kBfloat16) return std::nullopt;
  // The kind is the initial of "float", "int", "uint" or "bool".
  return fmt::format("{}{}", name_of(dtype).front(), size_of(dtype));
}

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Parses a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        require(!accept("["), "it holds a structured array; save one field of it instead");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else {
        check(key == "shape");
        shape = tuple();
      }
      accept(",");
    }
    check(descr && fortran_order && shape);
    return {{dtype_of(*descr), *shape}, descr->starts_with('>'), *fortran_order};
  }

 private:
  static void check(bool well_formed) { require(well_formed, "the .npy header is corrupt"); }

  static DType dtype_of(std::string_view descr) {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const DType dtype : kAllDTypes) {
      if (type_code(dtype) == code) return dtype;
    }
    require(!code.starts_with('O'), "it holds pickled Python objects; save an array of numbers");
    fail("its element type '{}' is not supported; save floats, integers or bools", descr);
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { check(accept(token)); }

  std::string_view quoted() {
    check(accept("'") || accept("\""));
    const std::string_view text = rest_.substr(0, rest_.find_first_of("'\""));
    check(text.size() < rest_.size());
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  int64_t integer() {
    skip_space();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    check(error == std::errc());
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2's long integers.
    return value;
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      shape.push_back(integer());
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// Where the header's text is in the file.
struct Extent {
  size_t offset = 0;
  size_t length = 0;
};

Extent find_header(const Bytes& file) {
  require(!file.text().starts_with("PK"), "it is an .npz archive; save each array with numpy.save");
  require(is_npy(file), "it is not a NumPy .npy file");
  const auto require_bytes = [&](size_t count) {
    require(file.size >= count, "the file is truncated inside its header");
  };
  require_bytes(kLengthOffset);
  const int version = std::to_integer<int>(file.span()[kMagic.size()]);
  require(version >= 1 && version <= 3, "version {} of the .npy format is not supported", version);

  Extent header{.offset = kLengthOffset + (version == 1 ? 2 : 4)};
  require_bytes(header.offset);
  header.length =
      load_int(version == 1 ? DType::kUint16 : DType::kUint32, file.data.get() + kLengthOffset, 0);
  require_bytes(header.offset + header.length);
  return header;
}

Tensor with_bytes_swapped(const Tensor& dense) {
  const auto size = static_cast<int64_t>(size_of(dense.dtype()));
  Tensor swapped(dense.type());
  for (int64_t at = 0, end = dense.type().bytes(); at < end; at += size) {
    const std::byte* element = dense.storage() + at;
    std::reverse_copy(element, element + size, swapped.data<std::byte>() + at);
  }
  return swapped;
}

}  // namespace

bool is_npy(const Bytes& file) { return file.text().starts_with(kMagic); }

Tensor decode_npy(const Bytes& file) {
  const auto [offset, length] = find_header(file);
  const Header header = HeaderParser(file.text().substr(offset, length)).parse();
  const TensorType& type = header.type;
  const size_t start = offset + length;
  require(file.contains(start, type.bytes()),
          "the file is truncated: {} takes {} bytes, but only {} follow the header",
          to_string(type), type.bytes(), file.size - start);
  if (type.count() == 0) return Tensor(type);

  Dims order = all_axes(type.rank());
  if (header.fortran_order) std::reverse(order.begin(), order.end());
  const Bytes elements = file.slice(start, type.bytes());
  const Tensor dense = Tensor(type, Layout::ordered(type.shape, order), elements.data).dense();
  return header.big_endian ? with_bytes_swapped(dense) : dense;
}

std::string npy_header(const TensorType& type) {
  const std::optional<std::string> code = type_code(type.dtype);
  require(code.has_value(), "the .npy format has no {}; write .raw instead", name_of(type.dtype));
  std::string sizes;
  for (const int64_t size : type.shape) sizes += fmt::format("{},", size);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(type.dtype) == 1 ? '|' : '<', *code, sizes);

  // Spaces and a final newline pad the header, so that the elements are aligned.
  constexpr int64_t kTextOffset = kLengthOffset + 2;
  const int64_t end = round_up(kTextOffset + std::ssize(text) + 1, kAlignment);
  text.resize(end - kTextOffset, ' ');
  text.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace edgewise
