#include "formats/onnx/near_miss.h"

#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "base/error.h"

namespace edgewise::onnx {
namespace {

using Text = std::string_view;
using namespace std::string_view_literals;

bool has_word(Text text, Text word) { return text.find(word) != Text::npos; }

/// The start of a text in lower case, without a byte-order mark or leading space.
std::string opening_of(Text file) {
  constexpr size_t kLength = 512;
  std::string text(file.substr(file.starts_with("\xef\xbb\xbf") ? 3 : 0, kLength));
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

/// The numbers of the fields of a protobuf message. Empty if `bytes` are no whole message.
std::set<uint32_t> fields_of(Text bytes) {
  std::set<uint32_t> fields;
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next(); reader.skip()) {
      fields.insert(reader.tag());
    }
  } catch (const protozero::exception&) {
    fields.clear();
  }
  return fields;
}

// The tests below tell whether a file bears the mark of a format.

template <size_t kOffset>
bool at(Text file, Text mark) {
  return kOffset <= file.size() && file.substr(kOffset).starts_with(mark);
}

bool opens_with(Text file, Text mark) { return opening_of(file).starts_with(mark); }
/// A text that opens with kFirst, and has `mark` near its start.
template <char kFirst>
bool in_text(Text file, Text mark) {
  return opening_of(file).starts_with(kFirst) && has_word(opening_of(file), mark);
}

/// The offset of the root table comes first, and is small. An ONNX model has the length of its
/// producer's name in the last of those bytes, and that name where the identifier would be.
bool flatbuffer(Text file, Text identifier) { return at<4>(file, identifier) && file[3] == '\0'; }

/// A zip archive that holds no ONNX model, and a member whose name contains `name`.
bool zip_member(Text file, Text name) {
  // The directory of members ends the archive. An archive that was cut short has only the names in
  // front of each member's data.
  constexpr size_t kReach = 1 << 20, kFirstName = 256;
  if (!file.starts_with("PK\x03\x04")) return false;
  const Text tail = file.substr(file.size() - std::min(file.size(), kReach));
  const Text directory = tail.substr(std::min(tail.find("PK\x01\x02"), tail.size()));
  return !has_word(directory, ".onnx") &&
         (has_word(directory, name) || has_word(file.substr(0, kFirstName), name));
}

/// It starts with the length of a header, and then that header with `mark`.
bool after_length(Text file, Text mark) {
  constexpr uint64_t kLongestHeader = 100'000'000;
  uint64_t length = 0;
  if (!at<sizeof(length)>(file, mark)) return false;
  std::memcpy(&length, file.data(), sizeof(length));
  return length <= kLongestHeader;
}

/// After `mark` comes the number of a pickle protocol.
bool pickle(Text file, Text mark) {
  return file.starts_with(mark) && file.size() > 1 && file[1] >= 2 && file[1] <= 5;
}

/// Protobuf has no signatures, so the outermost fields have to tell. Here the highest of their
/// numbers is from kLeast to kMost, and field kNested is a message with the field 1, and not a
/// name.
template <uint32_t kLeast, uint32_t kMost, uint32_t kNested>
bool protobuf(Text file, Text) {
  const std::set<uint32_t> fields = fields_of(file);
  if (!fields.contains(kNested) || *fields.rbegin() < kLeast || *fields.rbegin() > kMost)
    return false;
  protozero::pbf_reader reader(file.data(), file.size());
  if (!reader.next(kNested, protozero::pbf_wire_type::length_delimited)) return false;
  const protozero::data_view nested = reader.get_view();
  return fields_of({nested.data(), nested.size()}).contains(1);
}

/// A type, and raw data as the last field.
bool tensor_proto(Text file, Text) {
  const std::set<uint32_t> fields = fields_of(file);
  return fields.contains(2) && *fields.rbegin() == 9;
}

struct NearMiss {
  bool (*test)(Text file, Text mark);
  Text mark;
  Text what;
  Text cure;
  /// A checkout or a download leaves it in place of a large file.
  bool is_placeholder = false;
};

constexpr Text kGiveTheModel = "give the .onnx model";
constexpr Text kGiveTheModelFirst = "give the model first, and its inputs with --input";
constexpr Text kGiveTheSource = "give the .onnx model that it was made from";
constexpr Text kExportTheSource = "export the model that it was made from to ONNX";
constexpr Text kExportFromTorch =
    "load the model in PyTorch and export it with `torch.onnx.export`";
constexpr Text kConvertKeras = "load the model in Keras and convert it with tf2onnx";
constexpr Text kConvertSavedModel =
    "convert it with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`";
constexpr Text kUnpack = "unpack it, and give the .onnx model inside";
constexpr Text kDownloadRaw =
    "the download failed or fetched the page about the file, so download the raw file";
constexpr Text kSaveInBinary = "save it in binary with `onnx.save`, as NAME.onnx";
/// The number that torch.save pickles first, with or without a frame of protocol 4 before it.
constexpr Text kTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// The first that matches decides.
constexpr NearMiss kNearMisses[] = {
    {at<2>, kTorchMagic, "a PyTorch checkpoint", kExportFromTorch},
    {at<11>, kTorchMagic, "a PyTorch checkpoint", kExportFromTorch},
    {at<0>, "GGUF", "a GGUF model", kExportTheSource},
    {at<0>, "\x89HDF\r\n\x1a\n", "an HDF5 file, such as a Keras model", kConvertKeras},
    {at<0>, "ptrt", "a TensorRT engine", kGiveTheSource},
    {at<0>, "ftrt", "a TensorRT engine", kGiveTheSource},
    {at<0>, "7767517", "an ncnn model", kGiveTheSource},
    {at<0>, "RKNN", "an RKNN model", kGiveTheSource},
    {at<0>, "\x1f\x8b", "a gzip archive", kUnpack},
    {at<0>, "BZh", "a bzip2 archive", kUnpack},
    {at<0>, "\xfd\x37zXZ", "an xz archive", kUnpack},
    {at<0>, "\x28\xb5\x2f\xfd", "a Zstandard archive", kUnpack},
    {at<0>, "7z\xbc\xaf\x27\x1c", "a 7-Zip archive", kUnpack},
    {at<257>, "ustar\0"sv, "a tar archive", kUnpack},
    {at<257>, "ustar  \0"sv, "a tar archive", kUnpack},
    {at<0>, "\x93NUMPY", "a NumPy array", kGiveTheModelFirst},
    {at<0>, "\x89PNG", "a PNG image", kGiveTheModelFirst},
    {at<0>, "\xff\xd8\xff", "a JPEG image", kGiveTheModelFirst},
    {at<0>, "\177ELF", "a program or a shared library",
     "give the .onnx model; --plugin loads a plug-in"},
    {flatbuffer, "ORTM", "a model in ONNX Runtime's own .ort format", kGiveTheSource},
    {flatbuffer, "TFL3", "a TensorFlow Lite (TFLite, LiteRT) model",
     "convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`"},
    {flatbuffer, "ET12", "an ExecuTorch program", kExportFromTorch},
    {flatbuffer, "PTMF", "a PyTorch Mobile model", kExportFromTorch},
    {zip_member, "dlc.metadata", "a Qualcomm DLC", kGiveTheSource},
    {zip_member, "model.params", "a Qualcomm DLC", kGiveTheSource},
    {zip_member, "/constants.pkl", "a PyTorch TorchScript model", kExportFromTorch},
    {zip_member, "archive_format", "a PyTorch exported program", kExportFromTorch},
    {zip_member, "data.pkl", "a PyTorch checkpoint", kExportFromTorch},
    {zip_member, "model.weights.h5", "a Keras model", kConvertKeras},
    {zip_member, "/model.mlmodel", "a zip archive of a Core ML package", kExportTheSource},
    {zip_member, ".npy", "a zip archive of NumPy arrays", kExportTheSource},
    {at<0>, "PK\x03\x04", "a zip archive", kUnpack},
    {after_length, "{", "a safetensors file of weights alone", kExportFromTorch},
    {in_text<'<'>, "<!doctype html", "an HTML page", kDownloadRaw, true},
    {in_text<'<'>, "<html", "an HTML page", kDownloadRaw, true},
    {in_text<'<'>, "<error>", "a server's error message in XML",
     "read it, and download the file again", true},
    {opens_with, "version https://git-lfs", "a Git LFS pointer", "run `git lfs pull`", true},
    {opens_with, "version https://hawser", "a Git LFS pointer", "run `git lfs pull`", true},
    {opens_with, "/annex/objects/", "a git-annex pointer", "run `git annex get`", true},
    {in_text<'<'>, "<net ", "an OpenVINO model", kGiveTheSource},
    {opens_with, "ir_version:", "ONNX written as text", kSaveInBinary},
    {in_text<'<'>, "ir_version:", "ONNX written as text", kSaveInBinary},
    {in_text<'{'>, "\"ir_version\"", "ONNX written as text", kSaveInBinary},
    {in_text<'{'>, "\":", "JSON, such as a configuration, a profile or a server's error message",
     kGiveTheModel},
    {pickle, "\x80", "a Python pickle, such as a PyTorch checkpoint",
     "load the model in its framework and export it to ONNX"},
    // A version, a description, and the model under a number for its type.
    {protobuf<200, UINT32_MAX, 2>, "", "a Core ML model", kExportTheSource},
    // A version and the meta graphs.
    {protobuf<2, 2, 2>, "", "a TensorFlow SavedModel", kConvertSavedModel},
    // The nodes, and then at most functions, versions and debug information.
    {protobuf<1, 5, 1>, "", "a TensorFlow graph",
     "convert it with `python -m tf2onnx.convert --graphdef`"},
    {tensor_proto, "", "a single ONNX tensor, such as a test input", kGiveTheModel},
    // Those with no test are folders that hold a file of that name.
    {nullptr, "Data/com.apple.CoreML", "a Core ML package", kExportTheSource},
    {nullptr, "coremldata.bin", "a compiled Core ML model", kExportTheSource},
    {nullptr, "saved_model.pb", "a TensorFlow SavedModel", kConvertSavedModel},
};

void refuse(const NearMiss& miss, Text expected = "an ONNX model or an Edgewise container") {
  fail<InvalidModelError>("it is {}, not {}; {}", miss.what, expected, miss.cure);
}

}  // namespace

bool looks_like_model(std::string_view file) {
  const std::set<uint32_t> fields = fields_of(file);
  return fields.contains(1) && fields.contains(7);
}

void refuse_placeholder(std::string_view file) {
  for (const NearMiss& miss : kNearMisses) {
    if (miss.is_placeholder && miss.test(file, miss.mark)) refuse(miss, "the weights");
  }
}

void refuse_near_miss(std::string_view file) {
  if (looks_like_model(file)) return;  // Whatever its names and weights happen to contain.
  for (const NearMiss& miss : kNearMisses) {
    if (miss.test != nullptr && miss.test(file, miss.mark)) refuse(miss);
  }
}

void refuse_model_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  for (const NearMiss& miss : kNearMisses) {
    if (miss.test == nullptr && std::filesystem::exists(path / miss.mark, ignored)) refuse(miss);
  }
}

}  // namespace edgewise::onnx
