#include "formats/onnx/tensor_reader.h"

#include <charconv>

#include "formats/onnx/near_miss.h"

namespace edgewise::onnx {
namespace {

namespace fs = std::filesystem;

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

const Bytes& external_file(const std::string& location, DataSources& sources) {
  const fs::path relative = fs::path(location).lexically_normal();
  const std::string key = relative.generic_string();
  if (sources.external_files.contains(key)) return sources.external_files[key];
  require(!relative.empty() && !relative.has_root_path() && *relative.begin() != ".." &&
              location.find('\0') == std::string::npos,
          "external data path '{}' leaves the model's folder; keep the data beside the model",
          location.c_str());
  const fs::path path = sources.folder / relative;
  const fs::path folder = resolved(sources.folder), target = resolved(path);
  require(is_within(target, folder) || shares_a_store(target, folder, sources.file),
          "external data path '{}' leaves the model's folder through a link, to {}; copy the data "
          "beside the model",
          location, target.string());
  Bytes bytes = in_context("external data " + path.string(), [&] {
    Bytes loaded = sources.load(path);
    refuse_placeholder(loaded.text());
    return loaded;
  });
  return sources.external_files[key] = std::move(bytes);
}

struct TensorProto {
  std::optional<Message> raw;
  Floats reals;
  Ints integers;
  int64_t data_location = 0;
  std::map<std::string, std::string> external;
};

Bytes external_data(const TensorProto& proto, size_t expected_size, DataSources& sources) {
  const auto number = [&](const std::string& key, uint64_t value) {
    if (!proto.external.contains(key)) return value;
    const std::string& text = proto.external.at(key);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc() && end == text.data() + text.size(),
            "the {} of its external data, '{}', is not a number", key, text);
    return value;
  };
  require(proto.external.contains("location"), "its external data has no location");
  const std::string& location = proto.external.at("location");
  const Bytes& file = external_file(location, sources);
  const uint64_t offset = number("offset", 0), length = number("length", expected_size);
  require(file.contains(offset, length),
          "external data file '{}' is truncated: it has {} bytes, but {} are needed from offset {}",
          location, file.size, length, offset);
  return file.slice(offset, length);
}

Tensor read_elements(const TensorProto& proto, const TensorType& type, DataSources& sources) {
  const int64_t count = type.count();
  const auto size = static_cast<size_t>(type.bytes());
  if (count == 0) return Tensor(type);

  if (const bool is_external = proto.data_location == 1; is_external || proto.raw) {
    const Bytes& file = sources.file;
    const Bytes data = is_external
                           ? external_data(proto, size, sources)
                           : file.slice(proto.raw->data() - file.text().data(), proto.raw->size());
    if (data.size != size) fail("{} needs {} bytes, but has {}", to_string(type), size, data.size);
    return {type, Layout::identity(count), data.data};
  }

  const bool listed_as_reals = type.dtype == DType::kFloat32 || type.dtype == DType::kFloat64;
  const int64_t listed = listed_as_reals ? std::ssize(proto.reals) : std::ssize(proto.integers);
  if (listed != count) fail("{} needs {} values, but has {}", to_string(type), count, listed);
  Tensor tensor(type);
  TensorRef elements = tensor.ref();
  // 16-bit floats are listed as their bit patterns.
  if (is_float(type.dtype) && !listed_as_reals) elements.dtype = DType::kUint16;
  for (int64_t i = 0; i < count; ++i) {
    listed_as_reals ? elements.set(i, proto.reals[i]) : elements.set_int(i, proto.integers[i]);
  }
  return tensor;
}

/// Widens 4-bit integers, of which `pairs` holds two in each byte.
Tensor unpack(const Tensor& pairs, const Shape& shape, bool is_signed) {
  Tensor tensor({is_signed ? DType::kInt8 : DType::kUint8, shape});
  const uint8_t* from = pairs.data<uint8_t>();
  auto* to = tensor.data<int8_t>();
  const int sign = is_signed ? 8 : 0;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const int nibble = from[i / 2] >> (i % 2 * 4) & 15;
    to[i] = static_cast<int8_t>((nibble ^ sign) - sign);
  }
  return tensor;
}

}  // namespace

NamedTensor read_tensor(Message message, DataSources& sources) {
  std::string name;
  Ints dims;
  int64_t type = 0;
  std::vector<float> floats;
  TensorProto proto;
  const auto entry = [&](Message each) {
    std::string key, value;
    read_message(each, field(1, key), field(2, value));
    proto.external.emplace(key, value);
  };
  // Field numbers are those of onnx.proto, which has three lists of integers.
  read_message(message, field(1, dims), field(2, type), field(4, floats), field(5, proto.integers),
               field(7, proto.integers), field(8, name), field(9, proto.raw),
               field(10, proto.reals), field(11, proto.integers), field(13, entry),
               field(14, proto.data_location));
  proto.reals.insert(proto.reals.end(), floats.begin(), floats.end());
  const Tensor tensor = in_context("tensor '" + name + "'", [&] {
    if (!is_4_bit(type)) return read_elements(proto, {checked_dtype(type), Shape(dims)}, sources);
    const TensorType pairs{DType::kUint8, {ceil_div(element_count(dims), 2)}};
    return unpack(read_elements(proto, pairs, sources).dense(), Shape(dims), type == kInt4);
  });
  return {name, tensor, type};
}

NamedTensor read_sparse_tensor(Message message, DataSources& sources) {
  Message values_message, indices_message;
  Ints dims;
  read_message(message, field(1, values_message), field(2, indices_message), field(3, dims));
  NamedTensor sparse = read_tensor(values_message, sources);
  return in_context(fmt::format("sparse tensor '{}'", sparse.name), [&] {
    const Tensor values = sparse.tensor.dense(),
                 indices = read_tensor(indices_message, sources).tensor;
    const int64_t count = element_count(dims), stored = values.count();
    check_expansion(values, count);
    // Each value has one row-major index, or else one for each axis.
    const Ints extents = indices.type().rank() == 2 ? dims : Ints{count};
    require(indices.count() == stored * std::ssize(extents), "its indices do not match its values");
    const Tensor dense({values.dtype(), Shape(dims)});
    for (int64_t i = 0, next = 0; i < stored; ++i) {
      int64_t position = 0;
      for (const int64_t extent : extents) {
        const int64_t index = indices.get_int(next++);
        require(index >= 0 && index < extent, "index {} is out of range", index);
        position = position * extent + index;
      }
      std::memcpy(dense.ref().address(position), values.ref().address(i), size_of(values.dtype()));
    }
    sparse.tensor = dense;
    return sparse;
  });
}

}  // namespace edgewise::onnx
