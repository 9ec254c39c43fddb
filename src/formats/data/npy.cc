#include <bit>
#include <charconv>

#include "base/pages.h"
#include "formats/data/tensor_data.h"
#include "formats/data/text_file.h"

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

void check_header(bool is_well_formed) { require(is_well_formed, "the .npy header is corrupt"); }

/// What follows `key` in a Python literal such as
/// {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  check_header(colon != std::string_view::npos);
  return trimmed(header.substr(colon + 1), " \t\r\n");
}

DType parse_descr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const DType dtype : kAllDTypes) {
    if (type_code(dtype) == code) return dtype;
  }
  require(!code.starts_with('O'), "it holds pickled Python objects; save an array of numbers");
  fail("its element type '{}' is not supported; save floats, integers or bools", descr);
}

Shape parse_sizes(std::string_view text) {
  check_header(text.starts_with('(') && text.find(')') != std::string_view::npos);
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  while (!(text = trimmed(text, " ,L\t\r\n")).empty()) {  // Python 2's long integers end in L.
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
    check_header(error == std::errc());
    shape.push_back(size);
    text = {end, text.end()};
  }
  return shape;
}

Header parse_header(std::string_view text) {
  std::string_view descr = header_value(text, "descr");
  require(!descr.starts_with('['), "it holds a structured array; save one field of it instead");
  check_header(descr.find_first_of("'\"") == 0);
  descr = descr.substr(1, descr.find(descr[0], 1) - 1);
  const std::string_view order = header_value(text, "fortran_order");
  check_header(order.starts_with("True") || order.starts_with("False"));
  return {{parse_descr(descr), parse_sizes(header_value(text, "shape"))},
          descr.starts_with('>'),
          order.starts_with("True")};
}

std::string_view find_header(const Bytes& file) {
  require(!file.text().starts_with("PK"), "it is an .npz archive; save each array with numpy.save");
  require(is_npy(file.text()), "it is not a NumPy .npy file");
  const auto require_bytes = [&](size_t count) {
    require(file.size >= count, "the file is truncated inside its header");
  };
  require_bytes(kLengthOffset);
  const int version = std::to_integer<int>(file.span()[kMagic.size()]);
  require(version >= 1 && version <= 3, "version {} of the .npy format is not supported", version);

  const size_t offset = kLengthOffset + (version == 1 ? 2 : 4);
  require_bytes(offset);
  const size_t length =
      load_int(version == 1 ? DType::kUint16 : DType::kUint32, file.data.get() + kLengthOffset, 0);
  require_bytes(offset + length);
  return file.text().substr(offset, length);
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

Tensor read_npy(const Bytes& file) {
  const std::string_view text = find_header(file);
  const Header header = parse_header(text);
  const TensorType& type = header.type;
  const size_t start = text.end() - file.text().begin();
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

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(kMagic); }

OwnedTensor decode_npy(const Bytes& file) {
  return in_context<InputError>("", [&] { return share_tensor(read_npy(file)); });
}

std::string npy_header(DType dtype, std::span<const int64_t> shape) {
  const std::optional<std::string> code = type_code(dtype);
  require<UnsupportedError>(code.has_value(), "the .npy format has no {}; write .raw instead",
                            name_of(dtype));
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(dtype) == 1 ? '|' : '<', *code, sizes);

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
