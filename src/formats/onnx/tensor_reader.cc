#include "formats/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>

#include "formats/onnx/near_miss.h"

namespace edgewise::onnx {
namespace {

namespace fs = std::filesystem;

enum TensorField : uint8_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

std::pair<std::string, std::string> read_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    std::string& part = message.field() == 1 ? entry.first : entry.second;
    part = message.bytes();
  }
  return entry;
}

/// With all links followed, as far as it exists.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::absolute(path.empty() ? "." : path, error);
  if (!error) result = fs::weakly_canonical(result, error);
  require(!error, "cannot follow the path {}: {}", path.string(), error.message());
  return result;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// A model cache keeps files in a store, and fills each model's folder with links to them. Tells
/// whether `folder` has such a link to `model`, whose store also holds `data`.
bool shares_a_store(const fs::path& data, const fs::path& folder, const Bytes& model) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!entry.is_symlink(error) || entry.file_size(error) != model.size) continue;
    const fs::path store = resolved((folder / fs::read_symlink(entry, error)).parent_path());
    // Hugging Face's cache has a store for each repository, and one for all two levels up.
    const bool holds_data = data.parent_path() == store ||
                            (store.filename() == "blobs" &&
                             is_within(data, store.parent_path().parent_path() / "blobs"));
    if (holds_data && map_file(entry).text() == model.text()) return true;
  }
  return false;
}

}  // namespace

struct TensorReader::Fields {
  std::string name;
  Ints dims;
  int64_t data_type = 0;
  std::optional<std::string_view> raw;
  Floats floats;
  Ints integers;
  bool is_external = false;
  std::map<std::string, std::string> external;

  uint64_t external_number(const std::string& key, uint64_t fallback) const {
    const auto entry = external.find(key);
    if (entry == external.end()) return fallback;
    const std::string& text = entry->second;
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    require(error == std::errc() && end == text.data() + text.size(),
            "the {} of its external data, '{}', is not a number", key, text);
    return number;
  }
};

TensorReader::Result TensorReader::read(Message message) {
  Fields fields;
  while (message.next()) {
    // clang-format off
    switch (message.field()) {
      case kDims:         message.append_integers(fields.dims); break;
      case kDataType:     fields.data_type = message.integer(); break;
      case kFloatData:    message.append_floats(fields.floats); break;
      case kDoubleData:   message.append_doubles(fields.floats); break;
      case kInt32Data:
      case kInt64Data:
      case kUint64Data:   message.append_integers(fields.integers); break;
      case kName:         fields.name = message.bytes(); break;
      case kRawData:      fields.raw = message.bytes(); break;
      case kExternalData: fields.external.insert(read_entry(message.message())); break;
      case kDataLocation: fields.is_external = message.integer() == 1; break;
      default:            message.skip();
    }
    // clang-format on
  }
  return {fields.name,
          in_context("tensor '" + fields.name + "'", [&] { return make_tensor(fields); }),
          fields.data_type};
}

Tensor TensorReader::make_tensor(const Fields& fields) {
  if (is_4_bit(fields.data_type)) return unpack(fields);
  const DType dtype = checked_dtype(fields.data_type);
  const TensorType type{dtype, Shape(fields.dims)};
  const int64_t count = type.count();
  const auto size = static_cast<size_t>(type.bytes());
  if (count == 0) return Tensor(type);

  if (fields.is_external || fields.raw) {
    const Bytes data = fields.is_external ? external_data(fields, size)
                                          : file_.slice(fields.raw->data() - file_.text().data(),
                                                        fields.raw->size());
    if (data.size != size) fail("{} needs {} bytes, but has {}", to_string(type), size, data.size);
    return {type, Layout::identity(count), data.data};
  }

  const bool listed_as_floats = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  const int64_t listed = listed_as_floats ? std::ssize(fields.floats) : std::ssize(fields.integers);
  if (listed != count) fail("{} needs {} values, but has {}", to_string(type), count, listed);
  Tensor tensor(type);
  TensorRef elements = tensor.ref();
  // 16-bit floats are listed as their bit patterns.
  if (is_float(dtype) && !listed_as_floats) elements.dtype = DType::kUint16;
  for (int64_t i = 0; i < count; ++i) {
    listed_as_floats ? elements.set(i, fields.floats[i]) : elements.set_int(i, fields.integers[i]);
  }
  return tensor;
}

Tensor TensorReader::unpack(const Fields& fields) {
  const bool is_signed = fields.data_type == kInt4;
  const TensorType type{is_signed ? DType::kInt8 : DType::kUint8, Shape(fields.dims)};
  const int64_t count = type.count();
  Fields bytes = fields;
  bytes.data_type = static_cast<int64_t>(DType::kUint8);
  bytes.dims = {ceil_div(count, 2)};
  const Tensor pairs = make_tensor(bytes).dense();
  Tensor tensor(type);
  const uint8_t* from = pairs.data<uint8_t>();
  auto* to = tensor.data<int8_t>();
  const int sign = is_signed ? 8 : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int nibble = from[i / 2] >> (i % 2 * 4) & 15;
    to[i] = static_cast<int8_t>((nibble ^ sign) - sign);
  }
  return tensor;
}

Bytes TensorReader::external_data(const Fields& fields, size_t expected_size) {
  require(fields.external.contains("location"), "its external data has no location");
  const std::string& location = fields.external.at("location");
  const Bytes& file = external_file(location);
  const uint64_t offset = fields.external_number("offset", 0);
  const uint64_t length = fields.external_number("length", expected_size);
  require(file.contains(offset, length),
          "external data file '{}' is truncated: it has {} bytes, but {} are needed from offset {}",
          location, file.size, length, offset);
  return file.slice(offset, length);
}

const Bytes& TensorReader::external_file(const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (const auto known = external_files_.find(relative); known != external_files_.end()) {
    return known->second;
  }
  require(!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
              location.find('\0') == std::string::npos,
          "external data path '{}' leaves the model's folder; keep the data beside the model",
          location.c_str());
  const fs::path path = folder_ / relative;
  const fs::path folder = resolved(folder_), target = resolved(path);
  require(is_within(target, folder) || shares_a_store(target, folder, file_),
          "external data path '{}' leaves the model's folder through a link, to {}; copy the data "
          "beside the model",
          location, target.string());
  Bytes bytes = in_context("external data " + path.string(), [&] {
    Bytes loaded = load_(path);
    refuse_placeholder(loaded.text());
    return loaded;
  });
  return external_files_[relative] = std::move(bytes);
}

}  // namespace edgewise::onnx
